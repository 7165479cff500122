package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// noteManifests puts on record what a control plane's new config means for the objects in the cluster.
func (b *builder) noteManifests(node DesiredNode) {
	if config := b.findings.Configs[node.Name]; config.Manifests && node.Pool.IsControlPlane() {
		b.plan.Operation.Manifests = true
		b.plan.Operation.RemoveCoreDNS = b.plan.Operation.RemoveCoreDNS && !config.EnablesCoreDNS || config.DisablesCoreDNS
	}
}

func syncManifests(b *builder) {
	members := b.membership[0].Members
	for _, node := range members {
		// A new machine has the new config, and leaves the objects as they are.
		if node.Replace && b.covered[api.ControlPlanePool] {
			b.noteManifests(node)
		}
	}
	i := slices.IndexFunc(members, b.inService)
	if !b.plan.Operation.Manifests || i < 0 || !b.mayChange(members[i], api.Update) {
		return
	}
	step := b.step(members[i], api.Update, SyncManifests, "bring kube-proxy, CoreDNS and the other bootstrap manifests up to date")
	if b.plan.Operation.RemoveCoreDNS {
		step.RemoveCoreDNS = true
		step.Reason = "delete Talos's CoreDNS, unless something else has changed it, and bring the other bootstrap manifests up to date"
	}
	b.wave(step)
}

package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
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

// An ObjectChange names the secrets of an object that have changed.
type ObjectChange struct {
	cluster.Object
	Secrets []string
}

// SecretsText names changed secrets in a step.
func SecretsText(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 1 {
		return "secret " + names[0]
	}
	return "secrets " + strings.Join(names, ", ")
}

func updateObjects(b *builder) {
	if b.Scope.MembershipOnly || len(b.Scope.Pools) > 0 {
		return
	}
	if problem := b.findings.ObjectsProblem; problem != "" {
		b.warn("the secrets in kubernetes.manifests are left as they are, since their objects cannot be read: %s", problem)
	}
	for _, change := range b.findings.Objects {
		reason := SecretsText(change.Secrets)
		if metadata, is := change.Content["metadata"].(map[string]any); is && !slices.Contains(change.Secrets, change.File) {
			// The name may be a secret too.
			if name := fmt.Sprint(metadata["name"]); !strings.Contains(fmt.Sprint(change.Secret["metadata"]), name) {
				reason += fmt.Sprintf(" in %s %s", change.Content["kind"], name)
			}
		}
		b.wave(Step{Step: api.Step{Action: api.Update, Node: change.File, Reason: reason}, Work: UpdateObject, Object: change.Object, Settings: &api.Pool{}})
	}
}

package plan

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// MarkFor returns the pool and number that a node's name stands for.
func MarkFor(c *api.Cluster, name string) (mark cluster.Mark, found bool) {
	for _, pool := range c.Pools() {
		if slices.ContainsFunc(pool.Machines, func(m api.Machine) bool { return m.NodeName() == name }) {
			return cluster.Mark{Pool: pool.Name}, true
		}
		if number := numberOf(c.Name, pool.Name, name); number > 0 && !pool.IsListed() && !pool.External {
			mark, found = cluster.Mark{Pool: pool.Name, Number: number}, true
		}
	}
	return mark, found
}

// adopt plans a run that only takes machines over. What needs a reboot or a new machine is left to later runs.
func (b *builder) adopt() bool {
	for _, seat := range b.roster.Members() {
		if !slices.Contains(b.Scope.Adopt, seat.Name) || seat.Machine == nil || !b.mayAdopt(seat) {
			continue
		}
		d := b.driftOf(seat)
		changes := metadataChanges(cluster.WantedMetadata(b.Cluster, seat.Pool, seat.Machine.Zone), b.Observed.Kubernetes.Nodes[seat.Name])
		if d.configure {
			changes = append(changes, b.findings.Configs[seat.Name].Summary)
			b.noteManifests(seat)
		}
		unmarked := slices.Contains(b.Unmarked, seat.Name)
		if unmarked {
			changes = slices.Insert(changes, 0, "mark the machine as this cluster's")
		}
		if len(changes) > 0 {
			step := b.step(seat, api.Update, Adopt, strings.Join(changes, "; "))
			step.Configure, step.Mark, step.Want.Changes = d.configure, unmarked, nil
			b.wave(step)
		}
		if later := slices.Concat(d.restart, d.replacement, []string{d.upgrade}); len(later) > 1 || d.upgrade != "" {
			b.warn("%s also differs in ways that adopt leaves alone (see kubectl pools plan): %s", seat.Name, strings.TrimSuffix(strings.Join(later, "; "), "; "))
		}
	}
	return len(b.Scope.Adopt) > 0
}

// mayAdopt wants proof that the machine is a node of this cluster, in the role of its pool.
func (b *builder) mayAdopt(seat Seat) bool {
	running, answers := b.Observed.Talos[seat.Name]
	node, config := b.Observed.Kubernetes.Nodes[seat.Name], b.findings.Configs[seat.Name]
	twin := slices.IndexFunc(b.Observed.Machines, func(m cluster.Machine) bool { return m.UUID == seat.UUID && m.Name != seat.Name })
	switch {
	case seat.Machine.Power != cluster.Running:
		b.refuse("%s is not running, so it cannot show that it is of this cluster; start it", seat.Name)
	case !answers:
		b.refuse("%s does not answer to this cluster's identity: %s; check that secrets/talos.sops.yaml is the one that it was configured with", seat.Name, b.Observed.Silent[seat.Name])
	case b.isExternal() && b.Observed.External.Trouble != "":
		b.refuse("the control plane does not say what its workers must agree on: %s; check controlplane.endpoints", b.Observed.External.Trouble)
	case !b.Observed.Kubernetes.Known:
		b.refuse("Kubernetes does not answer: %s; check kubernetes.endpoint and network.kubeapi_vip", b.Observed.Kubernetes.Trouble)
	case node.UUID != seat.UUID:
		b.refuse("the cluster has no Node %s that is this machine; adopting renames no node, so use the name that kubectl get nodes shows", seat.Name)
	case twin >= 0:
		b.refuse("%s has the UUID %s, as %s does, so one could be taken for the other; give it a UUID of its own", seat.Name, seat.UUID, b.Observed.Machines[twin].Name)
	case seat.Pool.IsControlPlane() != (running.Kubernetes.APIServer != ""):
		b.refuse("%s cannot change between control plane and worker; put it in a pool of its kind", seat.Name)
	case len(config.Fixed) > 0:
		b.refuse("%s must stay as the live cluster has it; correct cluster.yaml", strings.Join(config.Fixed, " and "))
	case config.Endpoint:
		b.refuse("the API's endpoint must stay as the live cluster has it; set kubernetes.endpoint to that")
	case config.Rejected != "":
		b.refuse("%s does not accept its machine config: %s", seat.Name, config.Rejected)
	default:
		return true
	}
	return false
}

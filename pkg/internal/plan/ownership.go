package plan

import (
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// checkOwnership refuses whatever leaves a doubt about which machines and Nodes are ours.
func (b *builder) checkOwnership() {
	if namesakes := b.Observed.Namesakes; len(namesakes) > 0 {
		b.refuse("machine %s belongs to a cluster named %s with another identity; restore that cluster's "+
			"secrets/talos.sops.yaml from git, or give this cluster another name", namesakes[0].Name, b.Cluster.Name)
	}
	seen := map[string]string{}
	for _, m := range b.Observed.Machines {
		if m.Mark.Cluster != b.Cluster.Name {
			b.refuse("name: a live cluster cannot be renamed from %s to %s; change it back", m.Mark.Cluster, b.Cluster.Name)
		}
		if other, twice := seen[m.Name]; twice {
			b.refuse("machines %s and %s are both marked as %s; delete the one that is not in the cluster", other, m.ProviderID, m.Name)
		}
		seen[m.Name] = m.ProviderID
	}

	b.checkNames()

	foreign := map[string]bool{}
	for _, name := range b.Observed.Foreign {
		foreign[name] = true
	}
	for _, r := range b.roster {
		if !b.covered[r.Pool.Name] {
			continue
		}
		for _, seat := range r.Members {
			if !b.reaches(seat.Name) {
				continue
			}
			if foreign[seat.Name] {
				b.refuse("the name %s is held by a machine without this cluster's mark; rename that machine", seat.Name)
			}
			b.checkNode(seat)
		}
		for _, seat := range r.Leaving {
			if b.reaches(seat.Name) {
				b.checkNode(seat)
			}
		}
	}

	for _, refusal := range b.findings.Refusals {
		if refusal.Pool == "" || b.Covers(refusal.Pool) && (refusal.Node == "" || b.reaches(refusal.Node)) {
			b.refuse("%s", refusal.Reason)
		}
	}
}

// checkNames sees to it that shortening neither renames a node nor gives two the same name.
func (b *builder) checkNames() {
	seats := map[string]Seat{}
	for _, seat := range b.roster.Members() {
		if other, taken := seats[seat.Name]; taken && (other.Listed != nil || seat.Listed != nil) {
			b.refuse("pools %s and %s both have a node named %s; give the listed machine another hostname", other.Pool.Name, seat.Pool.Name, seat.Name)
		} else if taken {
			b.refuse("the names of pools %s and %s are the same when shortened; rename one, or raise its hostname_length_limit", other.Pool.Name, seat.Pool.Name)
		}
		seats[seat.Name] = seat
		if m := seat.Machine; m != nil && !m.IsListed() && m.Mark.Cluster == b.Cluster.Name && b.nameOf(seat.Pool, seat.Number) != seat.Name {
			b.refuse("pool %s: hostname_length_limit would rename its nodes; undo that, or move to a new pool", seat.Pool.Name)
		}
	}
}

func (b *builder) checkNode(seat Seat) {
	node, registered := b.Observed.Kubernetes.Nodes[seat.Name]
	if seat.Machine == nil && node.Deletion() != "" {
		b.warn("%s: %s", seat.Name, node.Deletion())
	}
	switch {
	case !registered || seat.Machine != nil && node.UUID == seat.UUID:
	case node.Metadata.Labels[cluster.PoolLabel] == "":
		b.refuse("the name %s is held by a Node that is not ours; delete that Node", seat.Name)
	case seat.Machine != nil && seat.UUID == "":
		// The machine is out of sight, so there is no UUID to compare.
	case node.Alive:
		b.refuse("the machine of Node %s is running, but the provider does not list it as ours; "+
			"restore its ownership mark or the credentials' access to it", seat.Name)
	case seat.Machine != nil && !seat.Machine.Unfinished:
		b.refuse("Node %s belongs to machine %s, not to ours (%s); delete that Node", seat.Name, node.UUID, seat.UUID)
	}
}

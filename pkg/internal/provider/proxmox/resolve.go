package proxmox

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// hostOf returns the Detail of a Resolved.
func hostOf(m cluster.Resolved) *host {
	h, _ := m.Detail.(*host)
	return cmp.Or(h, &host{})
}

// A placement is the storages of a machine's host.
type placement map[string]storage

func placementOf(m cluster.Resolved) placement { return hostOf(m).storages }

// location names the place behind a storage's name, which is one per host unless it is shared.
func (p placement) location(host, storage string) string {
	if p[storage].Shared.bool() {
		return storage
	}
	return host + "/" + storage
}

// Resolve implements provider.Provider.
func (p *Provider) Resolve(want []cluster.Spec, have cluster.Inventory) ([]cluster.Resolved, []cluster.Refusal) {
	var refusals findings.Refusals
	s, live := have.Detail.(*survey)
	if !live {
		s = &survey{}
	}
	refusals.OfPool("", s.network.refusals...)
	hosts := newPlacer(p, s, want, have.Machines)
	for _, name := range p.settings.Nodes {
		if live && s.hosts[name] == nil {
			refusals.Add(cluster.Refusal{Reason: hosts.unknown("proxmox.nodes", name)})
		}
	}

	for _, name := range p.settings.Maintenance {
		if live && s.hosts[name] == nil {
			refusals.Add(cluster.Refusal{Reason: hosts.unknown("proxmox.maintenance", name)})
		}
	}
	refusals.Add(p.preflight(s, want, have.Machines)...)
	refusals.Add(p.checkNeighbours(s, want)...)
	refusals.OfPool("", slices.Concat(p.checkResourcePool(s, want), p.checkIDs(s, want))...)

	resolved := make([]cluster.Resolved, len(want))
	for _, i := range placingOrder(want) {
		spec, r := want[i], &resolved[i]
		pool := spec.Pool
		r.Spec, r.Host = spec, pool.Node
		if m := spec.Existing; m != nil {
			r.Host, r.Changes = m.Host, p.changes(m, s.vms[m.UUID], pool)
		}
		switch m := spec.Existing; {
		case live && pool.Node != "" && s.hosts[pool.Node] == nil:
			refusals.OfPool(pool.Name, hosts.unknown("node", pool.Node))
		case m != nil && s.isMisplaced(m, pool) && m.Power == cluster.Stopped:
			r.Changes = append(r.Changes, cluster.Change{Text: findings.Transition("node", m.Host, pool.Node), Cost: cluster.Replacement})
		case m != nil && s.isMisplaced(m, pool):
			refusals.Add(cluster.Refusal{Pool: pool.Name, Node: spec.Name, Reason: fmt.Sprintf(
				"%[3]s: node: %[1]s would move the running VM from %[2]s\n"+
					"hint: undo that, migrate the VM to %[1]s in Proxmox first, or rebuild it there with kubectl pools replace %[4]s", pool.Node, m.Host, spec.Name, pool.Name)})
		case m != nil && s.vms[m.UUID] != nil:
			r.Move = hosts.move(s, spec, s.vms[m.UUID])
			if reason := hosts.grow(s.vms[m.UUID], pool); reason != "" {
				refusals.OfPool(pool.Name, reason)
			}
			if unfit := s.hosts[m.Host].cpu.check(m.Host, pool); len(unfit) > 0 && s.vms[m.UUID].current.cpuType() != pool.CPUType {
				refusals.OfPool(pool.Name, "pool "+pool.Name+": "+explainObstacles(unfit))
			}
		case m == nil && live:
			var reason string
			r.Host, reason = hosts.place(spec)
			r.MovedFrom = hosts.wouldGoTo(pool, r.Host)
			if reason != "" {
				refusals.OfPool(pool.Name, "pool "+pool.Name+": "+reason)
			}
		}
		if h := s.hosts[r.Host]; h != nil {
			r.Detail = h
		}
		r.Summary = summary(*r) + macSummary(spec)
	}
	return resolved, refusals
}

// preflight refuses for what does not depend on where machines go: privileges, tags, and VMs that would be
// drained only to find that they cannot be deleted.
func (p *Provider) preflight(s *survey, want []cluster.Spec, have []cluster.Machine) (refusals []cluster.Refusal) {
	inUse, kept := map[string]bool{}, map[string]bool{}
	for _, spec := range want {
		if spec.Existing != nil {
			kept[spec.Existing.UUID] = true
		}
		if !inUse[spec.Pool.Name] {
			for _, reason := range p.checkCloudTags(spec.Pool) {
				refusals = append(refusals, cluster.Refusal{Pool: spec.Pool.Name, Reason: reason})
			}
		}
		inUse[spec.Pool.Name] = true
	}
	for _, m := range have {
		inUse[m.Mark.Pool] = true
		if v := s.vms[m.UUID]; v != nil && !kept[m.UUID] {
			if err := v.undeletable(); err != nil {
				refusals = append(refusals, cluster.Refusal{Pool: m.Mark.Pool, Node: m.Name, Reason: m.Name + " cannot be deleted: " + err.Error()})
			}
		}
	}
	return append(p.checkRights(s.rights, inUse), refusals...)
}

// placingOrder puts first the machines with the fewest hosts to choose from, so that the others leave them their room.
func placingOrder(want []cluster.Spec) []int {
	var pinned, equipped, free []int
	for i, spec := range want {
		switch {
		case spec.Pool.Node != "" || spec.Existing != nil:
			pinned = append(pinned, i)
		case len(spec.Pool.PCIDevices) > 0:
			equipped = append(equipped, i)
		default:
			free = append(free, i)
		}
	}
	return slices.Concat(pinned, equipped, free)
}

func summary(r cluster.Resolved) string {
	host, cores := cmp.Or(r.Host, "Proxmox"), "cores"
	if r.Pool.Cores == 1 {
		cores = "core"
	}
	return fmt.Sprintf("on %s (%d %s, %d GB, %d GB disk)", host, r.Pool.Cores, cores, r.Pool.Memory, r.Pool.Disk)
}

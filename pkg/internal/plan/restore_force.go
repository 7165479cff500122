package plan

import (
	"errors"
	"slices"
	"strconv"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// DiscardsWorkingEtcd reports whether the plan is that of a forced restore, which needs a backup first.
func (p *Plan) DiscardsWorkingEtcd() bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool { return s.Work == Discard && s.BackUp })
}

// checkNoneOutlives keeps the old etcd from going on beside the restored one, on machines that the restore does not delete.
func checkNoneOutlives(b *builder) {
	var spared []string
	for _, member := range b.Observed.Etcd.Members {
		m := b.Observed.Machine(member.Name)
		if m != nil && m.Power != cluster.PowerUnknown {
			continue
		}
		spared = append(spared, member.Name)
		// The Node of a machine that a killed run has deleted stays Ready for a while.
		if node := b.Observed.Kubernetes.Nodes[member.Name]; member.Healthy || node.Alive || node.Ready && m != nil {
			b.refuse("%s is a member of etcd that seems to run, and its machine cannot be deleted; power it off, and wait until its Node is not Ready", member.Name)
		}
	}
	if 2*len(spared) > len(b.Observed.Etcd.Members) {
		b.refuse("most members of etcd are on machines that cannot be deleted, and could go on without the others: %s; see kubectl pools status", Shorten(spared))
	}
}

// mayStartAgain reports whether a forced restore has left enough of the old etcd, which may only be off by now.
// Its record must not keep apply from starting those machines.
func mayStartAgain(restore *api.Restore, o *cluster.Observed) bool {
	left := 0
	for _, m := range cluster.ControlPlanes(o.Machines) {
		if !slices.Contains(restore.Lost, m.UUID) || m.IsListed() {
			return false
		}
		if !m.Unfinished {
			left++
		}
	}
	return restore.Members != "" && 2*left > len(restore.Members.Split())
}

func memberIDs(etcd cluster.Etcd) (ids []string) {
	for _, member := range etcd.Members {
		ids = append(ids, strconv.FormatUint(member.ID, 16))
	}
	return ids
}

// hasOtherMembers tells the restored etcd from the old on listed machines, which keep their UUIDs. Only its first
// member can have an id of the old one, since the id of a member that joins depends on the time.
func hasOtherMembers(restore *api.Restore, etcd cluster.Etcd) bool {
	old := restore.Members.Split()
	kept := slices.DeleteFunc(memberIDs(etcd), func(id string) bool { return !slices.Contains(old, id) })
	return len(old) > 0 && len(kept) < min(2, len(old))
}

// checkRepeat keeps a forced restore from being made twice where hasOtherMembers cannot tell.
func checkRepeat(c *chooser) error {
	earlier, o := c.Operation.Restore, c.Observed
	if earlier == nil || earlier.Checksum != o.Backup.Checksum || !o.Etcd.Known || Recovered(earlier, o) || len(earlier.Members.Split()) > 1 ||
		!slices.ContainsFunc(cluster.ControlPlanes(o.Machines), func(m cluster.Machine) bool { return m.IsListed() }) {
		return nil
	}
	return hint.With(errors.New("this restore is unfinished, and nothing shows whether the etcd that works is the old or the restored one"),
		"nothing was changed; run kubectl pools apply to end it, and restore again if Kubernetes has not gone back")
}

// withoutReinstalled takes the listed machines off the record of a restore that has reset them all.
func withoutReinstalled(o api.Operation, observed *cluster.Observed) api.Operation {
	reinstalled := func(uuid string) bool {
		return slices.ContainsFunc(observed.Machines, func(m cluster.Machine) bool {
			return m.UUID == uuid && m.IsListed() && m.Power != cluster.PowerUnknown
		})
	}
	restore, pool := *o.Restore, o.Pools[api.ControlPlanePool]
	if restore.Members == "" || !slices.ContainsFunc(restore.Lost, reinstalled) {
		return o
	}
	restore.Lost = slices.DeleteFunc(slices.Clone(restore.Lost), reinstalled)
	pool.Replace = slices.DeleteFunc(slices.Clone(pool.Replace), func(t api.Target) bool { return reinstalled(t.UUID) })
	o.Restore, o.Pools = &restore, withPool(o.Pools, api.ControlPlanePool, pool)
	return o
}

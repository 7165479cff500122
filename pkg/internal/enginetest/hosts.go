package enginetest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (i *infrastructure) inMaintenance(host string) bool {
	return i.wanted != nil && i.wanted.Proxmox != nil && slices.Contains(i.wanted.Proxmox.Maintenance, host)
}

// hostFor returns the host of a machine with that number, or the next that is not in maintenance.
func (i *infrastructure) hostFor(number int) string {
	for n := range Hosts {
		if host := Hosts[(max(0, number-1)+n)%len(Hosts)]; !i.inMaintenance(host) {
			return host
		}
	}
	return ""
}

func (i *infrastructure) moveOf(spec cluster.Spec) *cluster.Migration {
	m := spec.Existing
	if m == nil || m.Unfinished || m.Power == cluster.PowerUnknown {
		return nil
	}
	move := &cluster.Migration{To: m.MovedFrom, Live: m.Power == cluster.Running && spec.Pool.Name != "auto", Why: "the lab says so"}
	switch {
	case m.Maintenance && spec.Pool.Name == "db":
		move.To, move.Tied = "", true
	case m.Maintenance:
		move.To = i.hostFor(spec.Mark.Number)
	case m.MovedFrom == "" || i.inMaintenance(m.MovedFrom):
		return nil
	}
	return move
}

// Move implements provider.Mover.
func (i *infrastructure) Move(ctx context.Context, want cluster.Resolved) (err error) {
	failure := i.change(ctx, "migrate", want.Existing.Ref, func(m *Machine) bool { return m.Host != want.Move.To }, func(m *Machine) {
		if m.Power == cluster.Running && !want.Move.Live {
			err = errors.New("it runs")
			return
		}
		m.Zone = want.Move.To
		if m.Host, m.MovedFrom = want.Move.To, cmp.Or(m.MovedFrom, m.Host); m.MovedFrom == m.Host {
			m.MovedFrom = ""
		}
	})
	return cmp.Or(failure, err)
}

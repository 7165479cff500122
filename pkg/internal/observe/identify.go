package observe

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// identify asks the running machines whose UUID neither their provider nor the snapshot knows.
func identify(ctx context.Context, v *View) {
	var group errgroup.Group
	group.SetLimit(nodeFanOut)
	for i, m := range v.Machines {
		if m.UUID == "" && m.Power == cluster.Running {
			group.Go(func() error {
				// Why one does not answer is found when it is observed.
				v.Machines[i].UUID, _ = v.TalosAPI.Node(m).UUID(ctx)
				return nil
			})
		}
	}
	_ = group.Wait()
}

// identifyByNodes covers those that are off or silent. A Node is theirs if it has their name and their address.
func identifyByNodes(o *cluster.Observed) {
	for i, m := range o.Machines {
		if node := o.Kubernetes.Nodes[m.Name]; m.UUID == "" && m.Power != cluster.PowerUnknown && m.Address.IsValid() && node.Address == m.Address {
			o.Machines[i].UUID = node.UUID
		}
	}
}

func isFenced(d load.Directory, name string) bool {
	recorded, _ := (&plan.Input{Snapshot: d.Snapshot}).Recorded(name)
	return recorded.Fenced
}

// withoutRelisted forgets the fenced machines whose name is on a list again, so that other hardware can take it.
func withoutRelisted(d load.Directory, recorded []cluster.Machine) []cluster.Machine {
	return slices.DeleteFunc(recorded, func(m cluster.Machine) bool {
		if !m.IsListed() || !isFenced(d, m.Name) {
			return false
		}
		mark, listed := plan.MarkFor(d.Cluster, m.Name)
		return listed && mark.IsListed()
	})
}

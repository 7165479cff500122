package plan

import (
	"cmp"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// etcdOf has the etcd that each series of Talos runs. No series that is missing here is gone back from, or to.
var etcdOf = map[string]string{"v1.12": "3.6", "v1.13": "3.6", "v1.14": "3.7"}

// checkGoingBack refuses what the older Talos's installer would, which runs only once the node is drained.
func checkGoingBack(b *builder, node DesiredNode, installed, talos api.Version) {
	from, to := cluster.Series(installed), cluster.Series(talos)
	var why string
	switch err := b.Upgradable(installed, talos); {
	case from == to:
		return
	case err != nil:
		why = err.Error()
	case etcdOf[from] == "" || etcdOf[to] == "":
		why = "this release does not know whether Talos supports it"
	default:
		return
	}
	b.refuse("pool %s runs Talos %s, and a downgrade to %s is refused: %s; go back one minor version at a time, or rebuild its machines with kubectl pools replace %[1]s",
		node.Pool.Name, installed, talos, why)
}

// checkEtcdVersion also holds for new control planes. Once all members have run a newer etcd, no older one can join or read the data.
func checkEtcdVersion(b *builder) {
	r := b.membership[0]
	ahead := etcdAhead(b)
	holdsBack := func(node DesiredNode) bool {
		running, answers := b.Observed.Talos[node.Name]
		return answers && node.Kept() != nil && !node.Surge && b.Observed.Etcd.IsHealthyVoter(node.Name) && !hasNewerEtcd(running.Version, TalosVersion(b.Cluster, r.Pool))
	}
	if ahead != "" && b.covered[r.Pool.Name] && !slices.ContainsFunc(r.Members, holdsBack) {
		b.refuse("pool %s runs Talos %s, and a downgrade to %s is refused: its etcd may not read what the newer one has stored; "+
			"set the version back, or with the backup from before the upgrade run kubectl pools etcd restore FILE --force", r.Pool.Name, ahead, TalosVersion(b.Cluster, r.Pool))
	}
}

// etcdAhead returns the Talos of a control plane whose etcd may be newer than the wanted one's, or "".
func etcdAhead(b *builder) api.Version {
	r := b.membership[0]
	for _, node := range slices.Concat(r.Members, r.Leaving) {
		running := b.Observed.Talos[node.Name]
		recorded, _ := b.Recorded(node.Name)
		// Talos itself goes back from a version that does not finish its boot, but only after 70 minutes.
		if version := cmp.Or(running.Version, recorded.Talos); node.Machine != nil && !running.Booting() && hasNewerEtcd(version, TalosVersion(b.Cluster, r.Pool)) {
			return version
		}
	}
	return ""
}

// hasNewerEtcd takes a series that it does not know to have one.
func hasNewerEtcd(talos, than api.Version) bool {
	a, b := cluster.Series(talos), cluster.Series(than)
	return cluster.Older(than, talos) && a != b && (etcdOf[a] == "" || etcdOf[a] != etcdOf[b])
}

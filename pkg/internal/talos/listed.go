package talos

import (
	"net/netip"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// subnetsOf selects the address of a node's kubelet and etcd.
func (r *Renderer) subnetsOf(t template) []string {
	if cidr := r.Cluster.Network.CIDR; t.listed != nil {
		if live := cluster.LiveAddresses(cidr, t.listed); len(live) > 0 && !cidr.Contains(live[0]) {
			return []string{netip.PrefixFrom(live[0], live[0].BitLen()).String()}
		}
	}
	return r.subnets()
}

// Partitions returns how a machine's system disk is divided. Listed is nil for one that a provider makes.
func Partitions(pool *api.Pool, listed *api.Machine) (system api.GiB, user []api.UserDisk) {
	system, user = pool.SystemDiskSize, pool.UserDisks
	if listed != nil && listed.SystemDiskSize > 0 {
		system = listed.SystemDiskSize
	}
	if listed != nil && listed.UserDisks != nil {
		user = listed.UserDisks
	}
	return system, user
}

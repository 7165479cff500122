package cluster

import (
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// IsListed reports whether the machine was not made for the cluster, and outlives its time in it.
func (m Mark) IsListed() bool { return m.Pool != "" && m.Number == 0 }

// IsListed is that of the machine's mark.
func (m Machine) IsListed() bool { return m.Mark.IsListed() }

// WasListed is IsListed for a machine in the snapshot.
func WasListed(m api.SnapshotMachine) bool { return Mark{Pool: m.Pool, Number: m.Number}.IsListed() }

// LiveAddresses returns the addresses that a listed machine has once it is configured. The first is its Node's:
// one in the cluster's network if it has one, and otherwise the one that it is listed with.
func LiveAddresses(network netip.Prefix, m *api.Machine) []netip.Addr {
	var all []netip.Addr
	leased := len(m.Interfaces) == 0
	for _, link := range Links(m) {
		leased = leased || link.DHCP
		for _, address := range link.Addresses {
			all = append(all, address.Addr())
		}
	}
	if leased && !slices.Contains(all, m.Address) {
		all = append(all, m.Address)
	}
	rank := func(address netip.Addr) int {
		switch {
		case network.Contains(address):
			return 0
		case address == m.Address:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(all, func(a, b netip.Addr) int { return rank(a) - rank(b) })
	return all
}

// Outliers returns the addresses of the listed machines that have none in network.cidr.
func Outliers(c *api.Cluster) []netip.Prefix {
	var all []netip.Prefix
	for _, pool := range c.Pools() {
		if pool == nil {
			continue
		}
		for i := range pool.Machines {
			live := LiveAddresses(c.Network.CIDR, &pool.Machines[i])
			if slices.ContainsFunc(live, c.Network.CIDR.Contains) {
				continue
			}
			for _, address := range live {
				all = append(all, netip.PrefixFrom(address, address.BitLen()))
			}
		}
	}
	return all
}

package talos

import (
	"fmt"
	"net/netip"
	"slices"

	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	// defaultMetric is Talos's, for a route that states none.
	defaultMetric = 1024
	// furtherMetric ranks the routes that DHCP gives a further NIC below those of the first.
	furtherMetric = 2048
)

func hasStaticNIC(pool *api.Pool) bool {
	return slices.ContainsFunc(pool.Networks, func(nic api.PoolNetwork) bool { return nic.Addresses.IsValid() })
}

// NICAddresses returns the address of a pool's node on each further NIC, and the zero value where it asks DHCP.
func NICAddresses(pool *api.Pool, number int) ([]netip.Prefix, error) {
	addresses := make([]netip.Prefix, len(pool.Networks))
	for i, nic := range pool.Networks {
		if !nic.Addresses.IsValid() {
			continue
		}
		address, fits := nic.Addresses.Nth(number)
		if !fits {
			return nil, hint.With(fmt.Errorf("networks[%d].addresses of pool %s, %s-%s, has no address for node number %d", i, pool.Name, nic.Addresses.First, nic.Addresses.Last, number), "widen the range")
		}
		addresses[i] = netip.PrefixFrom(address, nic.CIDR.Bits())
	}
	return addresses, nil
}

func furtherNICDocuments(t template) ([]documents.Document, error) {
	addresses, err := NICAddresses(t.pool, t.number)
	if err != nil {
		return nil, err
	}
	var all []documents.Document
	for i, nic := range t.pool.Networks {
		link := network.NewLinkConfigV1Alpha1(fmt.Sprintf("eth%d", i+1))
		link.LinkUp, link.LinkMTU = new(true), uint32(nic.MTU)
		all = append(all, link)
		if addresses[i].IsValid() {
			link.LinkAddresses = []network.AddressConfig{{AddressAddress: addresses[i]}}
			continue
		}
		dhcp := network.NewDHCPv4ConfigV1Alpha1(link.Name())
		dhcp.ConfigRouteMetric, dhcp.ConfigIgnoreHostname = uint32(furtherMetric+i), new(true)
		all = append(all, dhcp)
	}
	return all, nil
}

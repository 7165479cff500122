package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	// agentTimeout is all that Observe grants a guest agent.
	agentTimeout   = 2 * time.Second
	addressTimeout = 10 * time.Minute
)

// A guestLink is a network interface as the guest agent reports it.
type guestLink struct {
	Name      string
	Addresses []guestAddress `json:"ip-addresses"`
}

type guestAddress struct {
	Address string `json:"ip-address"`
	Prefix  scalar
}

// nodeAddress picks the node's own address. Virtual addresses, such as an earlier VIP or a load
// balancer's, are told from it by having no subnet.
func nodeAddress(links []guestLink, network api.Network) netip.Addr {
	var best netip.Addr
	bestRank := -1
	for _, link := range links {
		for _, reported := range link.Addresses {
			address, err := netip.ParseAddr(reported.Address)
			if err != nil || !network.CIDR.Contains(address) || address == network.KubeAPIVIP {
				continue
			}
			rank := 0
			if int(reported.Prefix.int()) < address.BitLen() {
				rank += 2
			}
			if link.Name == firstLink {
				rank++
			}
			if rank > bestRank {
				best, bestRank = address, rank
			}
		}
	}
	return best
}

// askAgent asks nobody for a static address, which is in the mark.
func (p *Provider) askAgent(ctx context.Context, v *vm) (netip.Addr, error) {
	if v.Address.IsValid() {
		return v.Address, nil
	}
	var answer struct{ Result []guestLink }
	err := p.api.get(ctx, v.path()+"/agent/network-get-interfaces", &answer)
	return nodeAddress(answer.Result, p.network), err
}

// currentAddress returns no address, and no error, for a guest that does not answer at once.
func (p *Provider) currentAddress(ctx context.Context, v *vm) (netip.Addr, error) {
	brief, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	address, err := p.askAgent(brief, v)
	if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
		return netip.Addr{}, err
	}
	return address, ctx.Err()
}

func (p *Provider) awaitAddress(ctx context.Context, v *vm) (address netip.Addr, err error) {
	late := hint.With(fmt.Errorf("VM %d on %s has reported no address in %s after %s", v.id, v.host, p.network.CIDR, addressTimeout),
		"look at its console, and check that DHCP serves that network on bridge %s or give the pool addresses; then run the same command", clusterNIC(p.settings.Network).bridge)
	err = pace.Poll(ctx, addressTimeout, late, func() (bool, error) {
		address, err = p.askAgent(ctx, v)
		switch {
		case says(err, msgAgentSilent, "got timeout"):
			return false, nil
		case says(err, msgNotRunning):
			return false, hint.With(fmt.Errorf("VM %d on %s stopped before it had an address", v.id, v.host), "look at its task history, then run the same command")
		}
		return address.IsValid(), err
	})
	return address, err
}

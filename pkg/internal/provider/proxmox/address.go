package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const (
	// agentTimeout outlasts the 3 s for which a host waits for a silent agent.
	agentTimeout = 5 * time.Second
	// agentRest is the pause after a silent agent, in which no other is asked on its host.
	agentRest      = time.Second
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

// askAgent makes one call at a time to a host, in the order of asking. A silent agent holds one of the three
// workers that serve everyone's calls.
func (p *Provider) askAgent(ctx context.Context, host string, id int64, rest time.Duration) ([]guestLink, error) {
	release, err := p.turns.Take(ctx, "agent "+host)
	if err != nil {
		return nil, err
	}
	defer release()
	brief, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	var answer struct{ Result []guestLink }
	err = p.api.get(brief, vmPath(host, id)+"/agent/network-get-interfaces", &answer)
	if brief.Err() != nil || says(err, msgAgentSilent, "got timeout") {
		return nil, cmp.Or(ctx.Err(), wait.Pause(ctx, rest))
	}
	return answer.Result, err
}

// Locate implements provider.Locator. A static address is in the mark.
func (p *Provider) Locate(ctx context.Context, m cluster.Machine) netip.Addr {
	if m.Mark.Address.IsValid() {
		return m.Mark.Address
	}
	// A missing privilege is among the plan's refusals.
	links, _ := p.askAgent(ctx, m.Host, scalar(m.ProviderID).int(), 0)
	return nodeAddress(links, p.network)
}

func (p *Provider) awaitAddress(ctx context.Context, v *vm) (address netip.Addr, err error) {
	if v.Address.IsValid() {
		return v.Address, nil
	}
	late := hint.With(fmt.Errorf("VM %d on %s has reported no address in %s after %s", v.id, v.host, p.network.CIDR, addressTimeout),
		"look at its console, and check that DHCP serves that network on bridge %s or give the pool addresses; then run the same command", clusterNIC(p.settings.Network).bridge)
	err = pace.Poll(ctx, addressTimeout, late, func() (bool, error) {
		links, err := p.askAgent(ctx, v.host, v.id, agentRest)
		if says(err, msgNotRunning) {
			return false, hint.With(fmt.Errorf("VM %d on %s stopped before it had an address", v.id, v.host), "look at its task history, then run the same command")
		}
		address = nodeAddress(links, p.network)
		return address.IsValid(), err
	})
	return address, err
}

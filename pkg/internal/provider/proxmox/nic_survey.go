package proxmox

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A networkSurvey is what Observe learns of the SDN and the datacenter's firewall.
type networkSurvey struct {
	drift, leftovers, refusals []string
}

// readNetwork also reads the firewall of each VM that has one of ours, or should. It passes over what the
// token may not read, so that the check of its privileges can name all that it lacks.
func (p *Provider) readNetwork(ctx context.Context, s *survey) error {
	// A host lists a VNet to a token that may use it. One that may not audit it is not told its zone.
	for _, h := range s.hosts {
		for _, bridge := range h.bridges {
			p.zones.LoadOrStore(bridge, "")
		}
	}
	var firewallOff bool
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	if p.settings.Network.SDN != nil {
		reads.Go(func() error {
			state, err := p.readSDN(ctx, s.listing)
			if errors.Is(err, errSDNHidden) || hasStatus(err, http.StatusForbidden) {
				return nil
			} else if err != nil {
				return err
			}
			work := state.build()
			s.network.refusals = work.refusals
			if state.inUse() {
				s.network.drift = work.drift
			} else {
				s.network.leftovers = state.leftovers()
			}
			return nil
		})
	}
	if len(p.security) > 0 {
		reads.Go(func() error {
			var options struct{ Enable scalar }
			err := p.api.get(ctx, "/cluster/firewall/options", &options)
			if hasStatus(err, http.StatusForbidden) {
				return nil
			}
			firewallOff = options.Enable.int() == 0
			return err
		})
	}
	for _, v := range s.vms {
		reads.Go(func() (err error) {
			if v.firewall, err = p.readFirewall(ctx, v); isUnreachable(err) {
				v.firewall, err = nil, nil
			}
			return err
		})
	}
	err := reads.Wait()
	if firewallOff {
		s.network.refusals = append(s.network.refusals, firewallOffRefusal)
	}
	return err
}

// learnZones lets a token do with rights on just the zones of the existing VNets that it uses.
func (p *Provider) learnZones(ctx context.Context) error {
	if !slices.ContainsFunc(p.pools, func(pool *api.Pool) bool {
		return slices.ContainsFunc(p.nics(pool), func(n nic) bool { return n.vnet && !n.managed })
	}) {
		return nil
	}
	var rows []struct{ VNet, Zone string }
	err := p.api.get(ctx, sdnPath+"/vnets?running=1", &rows)
	for _, row := range rows {
		p.zones.Store(row.VNet, row.Zone)
	}
	return err
}

func (n networkSurvey) report(inventory *cluster.Inventory) {
	inventory.Drift = append(inventory.Drift, n.drift...)
	inventory.Leftovers = append(inventory.Leftovers, n.leftovers...)
}

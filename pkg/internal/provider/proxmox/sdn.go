package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const bridgeTimeout = 2 * time.Minute

// prepareSDN makes or mends the managed network, and waits until the hosts of new machines have it.
func (p *Provider) prepareSDN(ctx context.Context, want []cluster.Resolved) error {
	if p.settings.Network.SDN == nil {
		return nil
	}
	if err := p.convergeSDN(ctx, (*sdnState).build); err != nil {
		return fmt.Errorf("set up the SDN: %w", err)
	}
	hosts := map[string]bool{}
	waits, ctx := errgroup.WithContext(ctx)
	for _, m := range want {
		if m.Existing == nil && m.Host != "" && !hosts[m.Host] {
			hosts[m.Host] = true
			waits.Go(func() error { return p.awaitVNet(ctx, m.Host) })
		}
	}
	return waits.Wait()
}

// pruneSDN removes the managed network once no machine is left or to come.
func (p *Provider) pruneSDN(ctx context.Context, keep []cluster.Resolved) error {
	if p.settings.Network.SDN == nil || len(keep) > 0 {
		return nil
	}
	if err := p.convergeSDN(ctx, (*sdnState).demolish); err != nil {
		return fmt.Errorf("remove the SDN: %w", err)
	}
	return nil
}

// An sdnGoal works out what is left to do.
type sdnGoal func(*sdnState) sdnWork

func (p *Provider) convergeSDN(ctx context.Context, goal sdnGoal) error {
	release, err := p.turns.Take(ctx, "sdn")
	if err != nil {
		return err
	}
	defer release()
	return retryOperation(ctx, func() error {
		l, err := p.list(ctx)
		if err != nil {
			return err
		}
		work, err := p.planSDN(ctx, l, goal)
		if err != nil {
			return err
		}
		if err := p.checkUnplugged(ctx, l, work.doomed); err != nil {
			return err
		}
		for _, edit := range work.edits {
			if err := p.api.run(ctx, edit.method, edit.path, edit.body); err != nil {
				return explainSDNLock(err)
			}
		}
		if !work.apply {
			return nil
		}
		return p.applySDN(ctx, func() error {
			again, err := p.planSDN(ctx, l, goal)
			if err == nil && len(again.edits) > 0 {
				return errSDNChanged
			}
			return err
		})
	})
}

var errSDNChanged = hint.With(errors.New("someone else has just edited the cluster's network"), "run the same command again")

func (p *Provider) planSDN(ctx context.Context, l *listing, goal sdnGoal) (sdnWork, error) {
	state, err := p.readSDN(ctx, l)
	if err != nil {
		return sdnWork{}, err
	}
	work := goal(state)
	if len(work.refusals) > 0 {
		return sdnWork{}, errors.New(strings.Join(work.refusals, "\n"))
	}
	return work, nil
}

// checkUnplugged fails if a VM uses one of the VNets, which Proxmox would delete all the same.
func (p *Provider) checkUnplugged(ctx context.Context, l *listing, vnets []string) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for _, guest := range l.guests {
		if len(vnets) == 0 || guest.Type != "qemu" || !l.online(guest.Node) {
			continue
		}
		reads.Go(func() error {
			var options map[string]scalar
			if err := p.api.get(ctx, vmPath(guest.Node, guest.id())+"/config", &options); err != nil {
				return err
			}
			for i := range maxNICs {
				if bridge := parseProperties(string(options[nicSlot(i)]), "model")["bridge"]; slices.Contains(vnets, bridge) {
					return hint.With(fmt.Errorf("VM %d, which is not the cluster's, is plugged into VNet %s", guest.id(), bridge), "move its %s to another bridge, then run the same command", nicSlot(i))
				}
			}
			return nil
		})
	}
	return reads.Wait()
}

// awaitVNet asks the host itself, because applying succeeds even when a host fails to reload its network.
func (p *Provider) awaitVNet(ctx context.Context, host string) error {
	name := p.settings.Network.SDN.Name
	late := hint.With(fmt.Errorf("host %s has not brought up VNet %s after %s", host, name, bridgeTimeout), "check that it has FRR and ifupdown2, and that /etc/network/interfaces "+
		"has `source /etc/network/interfaces.d/*`; then run `pvesh set /cluster/sdn` and the same command")
	return pace.Poll(ctx, bridgeTimeout, late, func() (bool, error) {
		type row struct{ VNet, Status string }
		var rows []row
		err := p.api.get(ctx, hostPath(host)+"/sdn/zones/"+url.PathEscape(name)+"/content", &rows)
		if hasStatus(err, http.StatusInternalServerError) && says(err, "does not exist") {
			return false, nil
		}
		return slices.Contains(rows, row{name, "available"}), err
	})
}

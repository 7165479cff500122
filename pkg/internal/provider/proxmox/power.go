package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	// shutdownSeconds is what a guest gets to shut down before its power is cut.
	shutdownSeconds = 60
	powerTimeout    = 3 * time.Minute
)

func (p *Provider) start(ctx context.Context, v *vm) error {
	if v.power != cluster.Running && p.inMaintenance(v.host) {
		o := maintenanceObstacle(v.host)
		return hint.With(fmt.Errorf("VM %d was not started: %s", v.id, o.cause), "%s", o.hint)
	}
	return p.setPower(ctx, v, cluster.Running, "start", params{})
}

func (p *Provider) setPower(ctx context.Context, v *vm, want cluster.Power, call string, body params) error {
	if v.power == want {
		return nil
	}
	if err := p.api.run(ctx, http.MethodPost, v.path()+"/status/"+call, body); err != nil {
		return err
	}
	// For a VM under high availability the task only hands the request on.
	late := hint.With(fmt.Errorf("VM %d on %s is still not %s after %s", v.id, v.host, want, powerTimeout), "look at its task history, then run the same command")
	return pace.Poll(ctx, powerTimeout, late, func() (bool, error) {
		err := p.refresh(ctx, v)
		return v.power == want, err
	})
}

// Stop implements provider.Provider.
func (p *Provider) Stop(ctx context.Context, m cluster.Ref) error {
	return p.switchOff(ctx, m, func(ctx context.Context, v *vm) error {
		if err := p.holdAutostart(ctx, v); err != nil {
			return err
		}
		return p.shutDown(ctx, v)
	})
}

// CutPower implements provider.Provider.
func (p *Provider) CutPower(ctx context.Context, m cluster.Ref) error {
	return p.switchOff(ctx, m, p.pullPlug)
}

func (p *Provider) shutDown(ctx context.Context, v *vm) error {
	return p.setPower(ctx, v, cluster.Stopped, "shutdown", params{"timeout": shutdownSeconds, "forceStop": 1})
}

func (p *Provider) pullPlug(ctx context.Context, v *vm) error {
	body := params{}
	// Proxmox refuses this for a VM under high availability.
	if !v.ha {
		body["overrule-shutdown"] = 1
	}
	return p.setPower(ctx, v, cluster.Stopped, "stop", body)
}

func (p *Provider) switchOff(ctx context.Context, m cluster.Ref, how step) error {
	if err := p.change(ctx, m, how); !errors.Is(err, errGone) {
		return err
	}
	return nil
}

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, m cluster.Ref) error {
	return p.releaseSeed(ctx, m, func(ctx context.Context, v *vm) error {
		if err := v.undeletable(); err != nil {
			return err
		}
		if err := p.pullPlug(ctx, v); err != nil {
			return err
		}
		// A disk may have been attached while the VM stopped.
		if err := v.undeletable(); err != nil {
			return err
		}
		// This destroys the attached disks that belong to the VM's id and no others. Purging takes the id
		// out of backup jobs and high availability, which the next VM to get it would inherit.
		return p.api.run(ctx, http.MethodDelete, v.path()+"?purge=1&destroy-unreferenced-disks=0", nil)
	})
}

package openstack

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

const powerTimeout = 10 * time.Minute

// CutPower implements provider.Provider. Nova has only one way to stop a server.
func (p *Provider) CutPower(ctx context.Context, m cluster.Ref) error { return p.Stop(ctx, m) }

// Stop implements provider.Provider. Nova asks the guest to shut down before it cuts the power.
func (p *Provider) Stop(ctx context.Context, m cluster.Ref) error {
	return p.withServer(ctx, m, func(c *services, s *server) error {
		_, err := p.switchTo(ctx, c, s, cluster.Stopped, func(s *server) error { return servers.Stop(ctx, c.nova, s.ID).ExtractErr() })
		return err
	})
}

func (p *Provider) start(ctx context.Context, c *services, s *server) (*server, error) {
	return p.switchTo(ctx, c, s, cluster.Running, func(s *server) error {
		switch s.Status {
		case statusError:
			return hint.With(fmt.Errorf("it is in ERROR: %s", s.fault()), "run openstack server reboot --hard %s, or kubectl pools replace %s", s.ID, s.mark().Name())
		case statusShelved, statusOffloaded:
			return servers.Unshelve(ctx, c.nova, s.ID, servers.UnshelveOpts{}).ExtractErr()
		}
		return servers.Start(ctx, c.nova, s.ID).ExtractErr()
	})
}

// switchTo waits for what Nova is doing to the server, and asks for the power state if it is then another.
func (p *Provider) switchTo(ctx context.Context, c *services, s *server, want cluster.Power, ask func(*server) error) (*server, error) {
	const tries = 3
	id, asked, stale := s.ID, 0, false
	late := hint.With(fmt.Errorf("timed out after %s", powerTimeout), "openstack server event list %s says what Nova is doing; then run the same command", id)
	err := cloud.Poll(ctx, powerTimeout, late, func() (done bool, err error) {
		if stale {
			if s, err = p.ownServer(ctx, c, id); err != nil {
				return false, err
			}
		}
		stale = true
		if s.Task != "" || s.Status == statusBuild {
			return false, nil
		}
		if power, _ := s.power(); power == want {
			return true, nil
		}
		if asked == tries {
			return false, hint.With(fmt.Errorf("it stays %s", s.Status), "openstack server event list %s says why", id)
		}
		switch err := ask(s); {
		case cloud.IsPassing(err):
		case err == nil || cloud.Status(err) == http.StatusConflict && asked == 0:
			asked++
		default:
			return false, err
		}
		return false, nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait for server %s to be %s: %w", id, want, err)
	}
	return s, nil
}

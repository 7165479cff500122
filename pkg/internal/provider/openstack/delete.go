package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

const deleteTimeout = 10 * time.Minute

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, m cluster.Ref) error {
	return p.withServer(ctx, m, func(c *services, s *server) error {
		if err := p.deleteServer(ctx, c, s); err != nil {
			return err
		}
		return c.deleteParts(ctx, s.mark(), s.takesAlong)
	})
}

// takesAlong reports whether a volume goes with the server. One that somebody has detached or attached elsewhere does not.
func (s *server) takesAlong(v *volume) bool {
	for _, a := range v.Attachments {
		if a.ServerID != s.ID {
			return false
		}
	}
	return s.destroys(v.ID) || s.wasMadeWith(v.ID) && isUnused(v)
}

func (c *services) deleteParts(ctx context.Context, m cluster.Mark, chosen func(*volume) bool) error {
	var deletes errgroup.Group
	deletes.Go(func() error { return c.network.Detach(ctx, m.Name()) })
	deletes.Go(func() error { return c.deleteVolumes(ctx, chosen) })
	return deletes.Wait()
}

// deleteServer takes a server that was read just now, and returns once it is gone.
func (p *Provider) deleteServer(ctx context.Context, c *services, s *server) error {
	if err := s.undeletable(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	for _, a := range s.Volumes {
		// Whoever has set a volume of ours to outlive its server means to keep it, so it is ours no longer.
		if s.wasMadeWith(a.ID) && !a.DeleteOnTermination {
			if err := deleteMetadata(ctx, c.cinder, "volumes", a.ID, tagset.Identity); err != nil {
				return fmt.Errorf("give up the preserved volume %s: %w", a.ID, err)
			}
		}
	}
	err := servers.Delete(ctx, c.nova, s.ID).ExtractErr()
	// A conflict is what a delete gets that is sent again to a cloud with soft deletion.
	if err != nil && !cloud.IsNotFound(err) && cloud.Status(err) != http.StatusConflict {
		return fmt.Errorf("delete server %s: %w", s.ID, err)
	}
	if failure := c.awaitDeletion(ctx, s.ID); failure != nil {
		return fmt.Errorf("delete server %s: %w", s.ID, errors.Join(failure, err))
	}
	return nil
}

func (c *services) awaitDeletion(ctx context.Context, id string) error {
	// A delete that fails leaves the server listed, so it is read now and then all the same.
	const pollsPerRead = 10
	for polls := 1; ; polls++ {
		ids, err := c.present.Poll(ctx)
		if err != nil {
			return err
		}
		if slices.Contains(ids, id) && polls%pollsPerRead != 0 {
			continue
		}
		switch s, err := c.server(ctx, id); {
		case errors.Is(err, errGone):
			return nil
		case err != nil:
			return err
		case s.Status == statusSoftDeleted && s.Task == "":
			// It would hold its ports and volumes until the cloud reclaims it.
			if err := cloud.Retry(ctx, func() error { return cloud.IgnoreNotFound(servers.ForceDelete(ctx, c.nova, id).ExtractErr()) }); err != nil {
				return err
			}
		case s.Task == "":
			return hint.With(fmt.Errorf("it stays %s: %s", s.Status, s.fault()), "run the same command; if it fails again, tell the cloud's operator")
		}
	}
}

// deleteStillborn leaves the ports, which a twin of the server may have.
func (p *Provider) deleteStillborn(ctx context.Context, c *services, id string) error {
	s, err := p.ownServer(ctx, c, id)
	if errors.Is(err, errGone) {
		return nil
	} else if err != nil || !s.isStillborn() {
		return err
	}
	return p.deleteServer(ctx, c, s)
}

// abandon deletes what a failed create has made, unless a server has come of it that may yet run.
func (p *Provider) abandon(ctx context.Context, c *services, m cluster.Mark) error {
	if id, err := p.clearPlace(ctx, c, m); id != "" || err != nil {
		return err
	}
	if err := c.deleteParts(ctx, m, looseFor(m)); err != nil {
		return err
	}
	// While others are being built, an empty group may be about to get a member.
	if !p.building.TryLock() {
		return nil
	}
	defer p.building.Unlock()
	return p.pruneGroups(ctx, c)
}

// Prune implements provider.Provider.
func (p *Provider) Prune(ctx context.Context, keep []cluster.Resolved) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	p.building.Lock()
	defer p.building.Unlock()
	defer p.shared.Clear()

	all, err := c.servers.Fresh(ctx)
	if err != nil {
		return err
	}
	var deletes errgroup.Group
	var inUse []string
	for _, s := range all {
		if s.Metadata.IsOf(p.owner) && s.isStillborn() {
			deletes.Go(func() error { return p.deleteStillborn(ctx, c, s.ID) })
		} else if image, ok := s.Image.(map[string]any); ok {
			inUse = append(inUse, fmt.Sprint(image["id"]))
		}
	}
	if err := deletes.Wait(); err != nil {
		return err
	}

	existing := p.marksAmong(all)
	needed := existing
	if len(keep) > 0 {
		needed = p.withNetwork(existing)
	}
	var images []cluster.Image
	for _, m := range keep {
		images = append(images, m.Image)
	}
	deletes.Go(func() error { return c.network.Prune(ctx, needed) })
	deletes.Go(func() error { return p.pruneGroups(ctx, c) })
	deletes.Go(func() error {
		if err := c.deleteVolumes(ctx, func(v *volume) bool { return isSpare(v, all) }); err != nil {
			return err
		}
		if len(keep) == 0 && len(existing) > 0 {
			return nil // nothing says which images these machines have
		}
		return p.images.Prune(ctx, images, inUse)
	})
	return deletes.Wait()
}

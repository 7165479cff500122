package openstack

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/network"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// Prepare implements provider.Provider.
func (p *Provider) Prepare(ctx context.Context, want []cluster.Resolved) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	all, err := c.servers.Fresh(ctx)
	existing := p.marksAmong(all)
	if err != nil || len(existing)+len(want) == 0 {
		return err
	}
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return c.network.Prepare(ctx, existing) })
	for _, m := range want {
		if m.Existing == nil {
			work.Go(func() error {
				// A pool's account that does not work is better found before any node is drained.
				if _, _, err := machineClients(ctx, p.cloud.As(m.Pool.Credentials)); err != nil {
					return err
				}
				_, err := p.ensureImage(ctx, m.Image)
				return err
			})
		}
	}
	return work.Wait()
}

func (p *Provider) marksAmong(all []*server) (marks []cluster.Mark) {
	for _, s := range all {
		if s.Metadata.IsOf(p.owner) && !s.isStillborn() {
			marks = append(marks, s.mark())
		}
	}
	return marks
}

func (p *Provider) ensureImage(ctx context.Context, source cluster.Image) (string, error) {
	return p.remember(ctx, "image "+source.URL(""), func() (string, error) { return p.images.Ensure(ctx, source) })
}

// The parts of a machine are made before its server.
type parts struct {
	attachment network.Attachment
	volumes    []*volume
}

// Ensure implements provider.Provider.
func (p *Provider) Ensure(ctx context.Context, m cluster.Resolved, machineConfig []byte) (cluster.Machine, error) {
	c, err := p.connect(ctx)
	if err != nil {
		return cluster.Machine{}, err
	}
	release, err := p.turns.Take(ctx, "machine "+m.Name)
	if err != nil {
		return cluster.Machine{}, err
	}
	defer release()

	s, made, err := p.build(ctx, c, m, machineConfig)
	if err == nil {
		s, err = p.start(ctx, c, s)
	}
	if err == nil && made == nil {
		made, err = p.update(ctx, c, s, m)
	}
	if errors.Is(err, errGone) {
		err = hint.With(err, "run the same command to create it anew")
	}
	if err != nil {
		return cluster.Machine{}, err
	}
	return p.machine(s, made.volumes, made.attachment), nil
}

// build returns the machine's server once it is built, and its parts if they were made just now.
func (p *Provider) build(ctx context.Context, c *services, m cluster.Resolved, machineConfig []byte) (s *server, made *parts, err error) {
	p.building.RLock()
	var id string
	if m.Existing != nil {
		id = m.Existing.UUID
	} else {
		id, made, err = p.create(ctx, c, m, machineConfig)
	}
	if err == nil {
		s, err = p.awaitBuild(ctx, c, id, made != nil)
	}
	p.building.RUnlock()

	stillborn := err == nil && s.isStillborn()
	if stillborn {
		err = hint.With(fmt.Errorf("its server failed to build: %s", s.fault()), "check that the cloud has room for the flavor %s in that zone, "+
			"and hosts enough for the server_group_policy; then run the same command", m.Pool.Flavor)
	}
	// What an interrupt leaves is finished or swept by the next run.
	if ctx.Err() == nil && (stillborn || err != nil && m.Existing == nil) {
		if failure := p.abandon(ctx, c, m.Mark); failure != nil {
			err = fmt.Errorf("%w\nwhat was made for it is left for the next run to delete: %w", err, failure)
		}
	}
	return s, made, err
}

func (p *Provider) awaitBuild(ctx context.Context, c *services, id string, building bool) (*server, error) {
	for {
		for building {
			ids, err := c.building.Poll(ctx)
			if err != nil {
				return nil, fmt.Errorf("wait for server %s to be built: %w", id, err)
			}
			building = slices.Contains(ids, id)
		}
		s, err := p.ownServer(ctx, c, id)
		if err != nil || s.Status != statusBuild {
			return s, err
		}
		building = true
	}
}

// update makes the changes that cost nothing, and reads the parts.
func (p *Provider) update(ctx context.Context, c *services, s *server, m cluster.Resolved) (*parts, error) {
	var have parts
	var err error
	if have.volumes, err = c.volumes.Fresh(ctx); err != nil {
		return nil, err
	}
	tags := p.cloudTags(m.Pool)
	for _, v := range s.volumesAmong(have.volumes) {
		if err := setTags(ctx, c.cinder, "volumes", v.ID, v.Metadata, tags); err != nil {
			return nil, fmt.Errorf("set the cloud_tags of volume %s: %w", v.Name, err)
		}
	}
	if s.Status != statusError {
		if err := setTags(ctx, c.nova, "servers", s.ID, s.Metadata, tags); err != nil {
			return nil, fmt.Errorf("set the cloud_tags of its server: %w", err)
		}
	}
	have.attachment, err = c.network.Attach(ctx, s.mark())
	return &have, err
}

// Joined implements provider.Provider. The user data stays for the life of the server, and has no key of the cluster.
func (p *Provider) Joined(ctx context.Context, m cluster.Ref) error {
	return p.withServer(ctx, m, func(c *services, s *server) error {
		if !s.isUnfinished() {
			return nil
		}
		if err := c.markUsed(ctx, s); err != nil {
			return err
		}
		if err := deleteMetadata(ctx, c.nova, "servers", s.ID, tagset.Unfinished); err != nil {
			return fmt.Errorf("mark server %s as finished: %w", s.ID, err)
		}
		return nil
	})
}

// withServer checks the mark, and does nothing for a server that is gone.
func (p *Provider) withServer(ctx context.Context, m cluster.Ref, change func(*services, *server) error) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	release, err := p.turns.Take(ctx, "machine "+m.Name)
	if err != nil {
		return err
	}
	defer release()
	s, err := p.ownServer(ctx, c, m.UUID)
	if err == nil {
		err = change(c, s)
	}
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}

package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/attachments"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// createVolumes returns a machine's new volumes in order, once all can be attached.
func (p *Provider) createVolumes(ctx context.Context, c *services, m cluster.Resolved, imageID string) ([]*volume, error) {
	_, cinder, err := machineClients(ctx, p.cloud.As(m.Pool.Credentials))
	if err != nil {
		return nil, err
	}
	var made []*volume
	for _, d := range disksOf(m.Pool) {
		opts := volumes.CreateOpts{
			Name: m.Name + "-" + d.role, Size: int(d.size), VolumeType: d.kind, AvailabilityZone: placementOf(m).volumeZone,
			Metadata: tagset.Merge(p.cloudTags(m.Pool), tagset.OfMark(m.Mark), metadata{keyRole: d.role, tagset.Unfinished: "true"}),
		}
		if d.role == roleBoot {
			opts.ImageID = imageID
		}
		v, err := cloud.Create(ctx, func() (*volume, error) { return volumes.Create(ctx, cinder, opts, nil).Extract() },
			func() (*volume, bool, error) {
				all, err := c.volumes.Fresh(ctx)
				for _, v := range all {
					if looseFor(m.Mark)(v) && v.Metadata[keyRole] == d.role {
						return v, true, nil
					}
				}
				return nil, false, err
			})
		if err != nil {
			return nil, fmt.Errorf("create the volume %s: %w", opts.Name, err)
		}
		made = append(made, v)
	}
	return made, c.awaitVolumes(ctx, made)
}

func (c *services) awaitVolumes(ctx context.Context, made []*volume) error {
	for available := 0; available < len(made); {
		all, err := c.volumes.Poll(ctx)
		if err != nil {
			return fmt.Errorf("wait for its volumes: %w", err)
		}
		available = 0
		for _, wanted := range made {
			switch i := slices.IndexFunc(all, func(v *volume) bool { return v.ID == wanted.ID }); {
			case i < 0 || strings.HasPrefix(all[i].Status, "error"):
				return hint.With(fmt.Errorf("the volume %s has failed in Cinder", wanted.Name), "openstack --os-volume-api-version 3.3 volume message list says why")
			case all[i].Status == "available":
				available++
			}
		}
	}
	return nil
}

// isUnused reports whether the volume's node has never joined. Any other volume holds data, and if it is found
// without its server, somebody has saved it.
func isUnused(v *volume) bool { return v.Metadata[tagset.Unfinished] != "" }

// markUsed keeps the server's volumes from ever being taken for leftovers.
func (c *services) markUsed(ctx context.Context, s *server) error {
	if len(s.Volumes) == 0 {
		return nil
	}
	all, err := c.volumes.Fresh(ctx)
	if err != nil {
		return err
	}
	for _, v := range all {
		if s.wasMadeWith(v.ID) && isUnused(v) {
			if err := deleteMetadata(ctx, c.cinder, "volumes", v.ID, tagset.Unfinished); err != nil {
				return fmt.Errorf("mark the volume %s as used: %w", v.Name, err)
			}
		}
	}
	return nil
}

// looseFor chooses the unused volumes in a machine's place that no server has.
func looseFor(m cluster.Mark) func(*volume) bool {
	return func(v *volume) bool { return isUnused(v) && len(v.Attachments) == 0 && metadata(v.Metadata).IsFor(m) }
}

// isSpare reports whether the volume is unused, and no server has it or was made with it, but for a stillborn one.
func isSpare(v *volume, all []*server) bool {
	return isUnused(v) && len(v.Attachments) == 0 && !slices.ContainsFunc(all, func(s *server) bool {
		return !s.isStillborn() && (s.wasMadeWith(v.ID) || slices.ContainsFunc(s.Volumes, func(a attachedVolume) bool { return a.ID == v.ID }))
	})
}

// deleteVolumes returns once the chosen volumes are gone. It waits for those that are busy, as when Nova is deleting them.
func (c *services) deleteVolumes(ctx context.Context, chosen func(*volume) bool) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	refused, awaited := map[string]bool{}, "volumes"
	for list := c.volumes.Fresh; ; list = c.volumes.Poll {
		all, err := list(ctx)
		if err != nil {
			return fmt.Errorf("wait for %s to be deleted: %w", awaited, err)
		}
		left := slices.DeleteFunc(slices.Clone(all), func(v *volume) bool { return !chosen(v) })
		if len(left) == 0 {
			return nil
		}
		awaited = fmt.Sprintf("the volume %s (%s, %s)", left[0].Name, left[0].ID, left[0].Status)
		for _, v := range left {
			var err error
			switch v.Status {
			case "error_deleting":
				err = hint.With(errors.New("it has the status error_deleting"), "ask the cloud's operator to reset its state")
			case "reserved":
				err = c.unreserve(ctx, v)
			case "available", "error":
				err = volumes.Delete(ctx, c.cinder, v.ID, nil).ExtractErr()
			}
			// Nova may have been quicker. Refused twice, the volume has another obstacle, such as a snapshot.
			if cloud.Status(err) == http.StatusBadRequest && !refused[v.ID] {
				refused[v.ID] = true
			} else if cloud.IgnoreNotFound(err) != nil {
				return fmt.Errorf("delete the volume %s (%s): %w", v.Name, v.ID, err)
			}
		}
	}
}

// unreserve frees a volume that Nova has set aside for a server which then was never made.
func (c *services) unreserve(ctx context.Context, v *volume) error {
	cinder := *c.cinder
	cinder.Microversion = "3.27" // the first with attachments
	all, err := cloud.List(ctx, attachments.List(&cinder, attachments.ListOpts{VolumeID: v.ID}), attachments.ExtractAttachments)
	for _, a := range all {
		if a.VolumeID != v.ID {
			continue
		}
		if _, err = c.server(ctx, a.Instance); errors.Is(err, errGone) {
			err = attachments.Delete(ctx, &cinder, a.ID).ExtractErr()
		}
		if err != nil {
			break
		}
	}
	return err
}

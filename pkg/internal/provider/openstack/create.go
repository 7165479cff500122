package openstack

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// lateCreate is how long a create with no answer from Nova itself is given to show.
const lateCreate = 5 * time.Second

var errNotSeen = errors.New("no such server is listed")

// create returns the id of the machine's server, which an earlier call may have made. The parts are then nil.
func (p *Provider) create(ctx context.Context, c *services, m cluster.Resolved, machineConfig []byte) (id string, made *parts, err error) {
	if id, err = p.clearPlace(ctx, c, m.Mark); id != "" || err != nil {
		return id, nil, err
	}
	if m.Detail == nil { // the plan took it to exist
		var k catalog
		reads, reading := errgroup.WithContext(ctx)
		k.read(reading, c, reads)
		if err := reads.Wait(); err != nil {
			return "", nil, err
		}
		m.Detail = k.placement(m.Pool, m.Host)
	}
	nova, _, err := machineClients(ctx, p.cloud.As(m.Pool.Credentials))
	if err != nil {
		return "", nil, err
	}
	imageID, err := p.ensureImage(ctx, m.Image)
	if err != nil {
		return "", nil, err
	}
	groupID, err := p.ensureGroup(ctx, c, m.Pool)
	if err != nil {
		return "", nil, err
	}

	var failure error
	id, err = cloud.Create(ctx, func() (_ string, err error) {
		if made == nil {
			if made, err = p.makeParts(ctx, c, m, imageID); err != nil {
				return "", err
			}
		}
		opts := p.createOpts(m, made, imageID)
		opts.UserData = base64.StdEncoding.AppendEncode(nil, machineConfig)
		s, err := servers.Create(ctx, nova, opts, servers.SchedulerHintOpts{Group: groupID}).Extract()
		failure = err
		if err != nil {
			return "", fmt.Errorf("create its server: %w", err)
		}
		return s.ID, nil
	}, func() (id string, found bool, err error) {
		look := func() (bool, error) {
			id, err = c.findCreated(ctx, m.Mark)
			return id != "", err
		}
		if status := cloud.Status(failure); failure != nil && (status == 0 || status == http.StatusBadGateway || status == http.StatusGatewayTimeout) {
			if err := cloud.Poll(ctx, lateCreate, errNotSeen, look); !errors.Is(err, errNotSeen) {
				return id, id != "", err
			}
			// Nova may still be at it. Without its ports that server can never run, so the next has new ones.
			if err := c.network.Detach(ctx, m.Name); err != nil {
				return "", false, err
			}
			made, failure = nil, nil
		}
		found, err = look()
		return id, found, err
	})
	return id, made, err
}

// findCreated returns the id of any server with the mark, since one that has failed at once has a fault to report.
func (c *services) findCreated(ctx context.Context, m cluster.Mark) (string, error) {
	all, err := c.servers.Fresh(ctx)
	for _, s := range all {
		if s.Metadata.IsFor(m) {
			return s.ID, nil
		}
	}
	return "", err
}

// clearPlace deletes the stillborn servers with the mark, and returns the id of another one if there is one.
func (p *Provider) clearPlace(ctx context.Context, c *services, m cluster.Mark) (id string, err error) {
	all, err := c.servers.Fresh(ctx)
	if err != nil {
		return "", err
	}
	for _, s := range all {
		switch {
		case !s.Metadata.IsFor(m):
		case !s.isStillborn():
			id = s.ID
		default:
			if err := p.deleteStillborn(ctx, c, s.ID); err != nil {
				return "", err
			}
		}
	}
	return id, nil
}

// makeParts uses no volume twice: one that is left in the machine's place may hold an earlier machine's state.
func (p *Provider) makeParts(ctx context.Context, c *services, m cluster.Resolved, imageID string) (*parts, error) {
	var made parts
	// Neither call is cancelled for the other's failure, or it might yet make what the cleaning up has not seen.
	var work errgroup.Group
	work.Go(func() (err error) {
		made.attachment, err = c.network.Attach(ctx, m.Mark)
		return err
	})
	work.Go(func() (err error) {
		if err = c.deleteVolumes(ctx, looseFor(m.Mark)); err == nil {
			made.volumes, err = p.createVolumes(ctx, c, m, imageID)
		}
		return err
	})
	if err := work.Wait(); err != nil {
		return nil, err
	}
	return &made, nil
}

func (p *Provider) createOpts(m cluster.Resolved, made *parts, imageID string) servers.CreateOpts {
	f := placementOf(m).flavor
	data := tagset.Merge(p.cloudTags(m.Pool), tagset.OfMark(m.Mark),
		metadata{tagset.Unfinished: "true", tagset.Throwaway: "true", keyFlavorID: f.ID, keyFlavorName: f.Name, keyPolicy: p.policyOf(m.Pool)})
	opts := servers.CreateOpts{Name: m.Name, FlavorRef: f.ID, AvailabilityZone: m.Host, Metadata: data}
	// Talos puts its floating IP into its certificate only if it has read the metadata service, which a drive replaces.
	opts.ConfigDrive = new(!made.attachment.Floating.IsValid())

	var networks []servers.Network
	for _, port := range made.attachment.Ports {
		networks = append(networks, servers.Network{Port: port})
	}
	opts.Networks = networks

	if m.Pool.Disk == 0 {
		opts.ImageRef = imageID
		opts.BlockDevice = []servers.BlockDevice{{
			SourceType: servers.SourceImage, UUID: imageID, DestinationType: servers.DestinationLocal, DeleteOnTermination: true,
		}}
	}
	for i, v := range made.volumes {
		data[keyVolume+strconv.Itoa(i)] = v.ID
		device := servers.BlockDevice{SourceType: servers.SourceVolume, UUID: v.ID, DestinationType: servers.DestinationVolume, DeleteOnTermination: true}
		if len(opts.BlockDevice) > 0 {
			device.BootIndex = -1
		}
		opts.BlockDevice = append(opts.BlockDevice, device)
	}
	return opts
}

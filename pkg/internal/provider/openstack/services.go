package openstack

import (
	"context"
	"errors"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/network"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// shortestPause lies between two polls of a listing.
const shortestPause = 250 * time.Millisecond

// services are the clients of the cluster's own account, and the listings that concurrent callers share.
type services struct {
	nova *gophercloud.ServiceClient
	// cinder is nil if the cloud has none.
	cinder  *gophercloud.ServiceClient
	network *network.Network

	servers *wait.Shared[[]*server]
	volumes *wait.Shared[[]*volume]
	// present and building have only the ids of servers.
	present, building *wait.Shared[[]string]
}

func (p *Provider) connect(ctx context.Context) (*services, error) {
	release, err := p.turns.Take(ctx, "services")
	if err != nil {
		return nil, err
	}
	defer release()
	if p.services != nil {
		return p.services, nil
	}
	c := &services{}
	if c.nova, c.cinder, err = machineClients(ctx, p.cloud); err != nil {
		return nil, err
	}
	clients := network.Clients{Nova: c.nova}
	if clients.ProjectID, err = p.cloud.Project(ctx); err != nil {
		return nil, err
	}
	if clients.Neutron, err = p.cloud.Network(ctx); err != nil {
		return nil, err
	}
	if clients.Octavia, err = optional(p.cloud.LoadBalancer(ctx)); err != nil {
		return nil, err
	}
	c.network = network.New(p.cluster, p.owner, clients)
	c.servers = wait.NewShared(shortestPause, c.listServers)
	c.volumes = wait.NewShared(shortestPause, func(ctx context.Context) ([]*volume, error) { return p.listVolumes(ctx, c) })
	c.present = wait.NewShared(shortestPause, func(ctx context.Context) ([]string, error) { return c.listServerIDs(ctx, "") })
	c.building = wait.NewShared(shortestPause, func(ctx context.Context) ([]string, error) { return c.listServerIDs(ctx, statusBuild) })
	p.services = c
	return c, nil
}

func machineClients(ctx context.Context, account *cloud.Cloud) (nova, cinder *gophercloud.ServiceClient, err error) {
	if nova, err = account.Compute(ctx); err == nil {
		cinder, err = optional(account.Volume(ctx))
	}
	return nova, cinder, err
}

func optional(client *gophercloud.ServiceClient, err error) (*gophercloud.ServiceClient, error) {
	if errors.Is(err, cloud.ErrNoService) {
		return nil, nil
	}
	return client, err
}

// remember returns the id of something that machines share, which ensure finds or makes once.
func (p *Provider) remember(ctx context.Context, key string, ensure func() (string, error)) (string, error) {
	release, err := p.turns.Take(ctx, key)
	if err != nil {
		return "", err
	}
	defer release()
	if id, known := p.shared.Load(key); known {
		return id.(string), nil
	}
	id, err := ensure()
	if err == nil {
		p.shared.Store(key, id)
	}
	return id, err
}

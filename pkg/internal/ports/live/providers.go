package live

import (
	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/aws"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/metal"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/proxmox"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// newProvider is the list of providers.
func newProvider(c *api.Cluster, dir string, owner cluster.Owner, credentials provider.Credentials, port ports.Talos) (provider.Mixed, provider.Platform) {
	client, _ := port.(talosClient)
	mixed := provider.Mixed{Listed: metal.New(c, owner, client.Client)}
	var made interface {
		provider.Provider
		Platform() provider.Platform
	}
	switch {
	case c.Proxmox != nil:
		made = proxmox.New(c, dir, owner, credentials)
	case c.OpenStack != nil:
		made = openstack.New(c, dir, owner, credentials)
	case c.AWS != nil:
		made = aws.New(c, owner, credentials)
	default:
		return mixed, talos.Metal
	}
	mixed.Made = made
	return mixed, made.Platform()
}

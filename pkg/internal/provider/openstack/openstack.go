// Package openstack runs a cluster's machines as Nova servers, with the rights of an ordinary project member.
package openstack

import (
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/image"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/network"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Provider implements provider.Provider.
type Provider struct {
	cluster     *api.Cluster
	settings    api.OpenStack
	dir         string
	owner       cluster.Owner
	credentials provider.Credentials
	cloud       *cloud.Cloud
	images      *image.Store
	// services is nil until connect has logged in.
	services *services

	turns wait.Turns
	// shared holds the ids of images and server groups.
	shared sync.Map
	// building keeps pruning out while a machine has parts that no server shows to be needed.
	building sync.RWMutex
}

var _ interface {
	provider.Provider
	provider.Surveyor
	provider.Adopter
} = (*Provider)(nil)

// New does no I/O, so that Resolve works with no credentials or network. dir is the cluster directory (for ca_file).
func New(c *api.Cluster, dir string, owner cluster.Owner, credentials provider.Credentials) *Provider {
	account := cloud.New(*c.OpenStack, dir, credentials)
	return &Provider{
		cluster: c, settings: *c.OpenStack, dir: dir, owner: owner, credentials: credentials,
		cloud: account, images: image.New(account, owner),
	}
}

// Platform describes the machines that this provider makes.
func (p *Provider) Platform() provider.Platform {
	var late string
	if p.cluster != nil && p.settings.Network == "" && len(p.cluster.Network.DNS) == 0 {
		late = network.NoDNS
	}
	return provider.Platform{
		Name:            "openstack",
		MetadataService: true, MetadataOpenToPods: true, KeepsUserData: true,
		Extensions:      []string{"siderolabs/qemu-guest-agent"},
		InstallDisk:     "/dev/vda",
		Link:            "eth0",
		EtcdDisk:        "/dev/vdb",
		Balanced:        p.settings.API.LoadBalancer == api.LoadBalancerOctavia,
		CloudController: p.settings.CloudController != nil,
		LateJoinHint:    late,
		Addons:          p.wantedAddons,
	}
}

// Package aws runs a cluster's machines as EC2 instances, in subnets that exist already.
package aws

import (
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Provider implements provider.Provider.
type Provider struct {
	cluster  *api.Cluster
	settings api.AWS
	owner    cluster.Owner
	secret   provider.Credentials

	turns wait.Turns
	// accounts are by the name of their credentials, groups holds our group's id by VPC, and sizes are by instance type.
	accounts, groups, sizes sync.Map
	polls                   singleflight.Group
}

var (
	_ provider.Provider = (*Provider)(nil)
	_ provider.Adopter  = (*Provider)(nil)
	_ provider.Balancer = (*Provider)(nil)
)

// New does no I/O, so that Resolve works with no credentials or network.
func New(c *api.Cluster, owner cluster.Owner, secret provider.Credentials) *Provider {
	return &Provider{cluster: c, settings: *c.AWS, owner: owner, secret: secret}
}

// Platform describes the machines that this provider makes.
func (p *Provider) Platform() provider.Platform {
	return provider.Platform{
		Name:            "aws",
		Extensions:      []string{officialExtension},
		MetadataService: true,
		KeepsUserData:   true,
		// A disk image is installed already, and Talos upgrades the disk that it runs from, whatever its name.
		InstallDisk: "/dev/xvda",
		Link:        "eth0",
		// No such device exists, so a config that is made before its instance can format nothing.
		EtcdDisk:     nvmeLink("vol-ID"),
		BucketRegion: p.settings.Region,
	}
}

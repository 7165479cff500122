// Package cloud connects to the services of an OpenStack project. Its clients renew their token, put a
// deadline on each request, repeat those that are safe to repeat, and fail with an [*Error].
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// computeMicroversion is the first that takes a volume type in a block device.
const computeMicroversion = "2.67"

// A Cloud is one account in the cluster's project. It is safe for concurrent use, and neither reads a file
// nor logs in until it is asked for something. After the first time, asking for a client costs no request.
type Cloud struct {
	auth        func() (Auth, error)
	transport   func() http.RoundTripper
	session     func() (*session, error)
	credentials provider.Credentials

	// owner is the cluster's own account, and has the others by name.
	owner  *Cloud
	mu     sync.Mutex
	others map[string]*Cloud
}

// New returns the cluster's own account. Dir is the cluster directory.
func New(settings api.OpenStack, dir string, credentials provider.Credentials) *Cloud {
	c := &Cloud{credentials: credentials, others: map[string]*Cloud{}}
	c.owner = c
	c.auth = sync.OnceValues(func() (Auth, error) { return ResolveAuth(settings, dir, credentials) })
	c.transport = sync.OnceValue(func() http.RoundTripper {
		auth, _ := c.auth()
		return newTransport(auth.tls)
	})
	c.session = sync.OnceValues(c.newSession)
	return c
}

// As returns the account that a pool's credentials key names, or the cluster's own for "".
func (c *Cloud) As(name string) *Cloud {
	c = c.owner
	if name == "" {
		return c
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.others[name] == nil {
		other := &Cloud{owner: c, transport: c.transport}
		other.auth = sync.OnceValues(func() (Auth, error) {
			auth, err := c.auth()
			if err != nil {
				return Auth{}, err
			}
			return auth.withNamedCredential(c.credentials, "credentials."+name)
		})
		other.session = sync.OnceValues(other.newSession)
		c.others[name] = other
	}
	return c.others[name]
}

// Auth returns where and as whom the account logs in. It makes no request.
func (c *Cloud) Auth() (Auth, error) { return c.auth() }

// Project returns the ID of the project.
func (c *Cloud) Project(ctx context.Context) (string, error) {
	_, g, err := c.login(ctx)
	return g.project, err
}

// Compute returns the client of Nova, at microversion 2.67.
func (c *Cloud) Compute(ctx context.Context) (*gophercloud.ServiceClient, error) {
	client, err := c.client(ctx, "Nova", openstack.NewComputeV2, "compute")
	if err == nil {
		client.Microversion = computeMicroversion
	}
	return client, err
}

// Network returns the client of Neutron.
func (c *Cloud) Network(ctx context.Context) (*gophercloud.ServiceClient, error) {
	return c.client(ctx, "Neutron", openstack.NewNetworkV2, "network")
}

// Volume returns the client of Cinder.
func (c *Cloud) Volume(ctx context.Context) (*gophercloud.ServiceClient, error) {
	return c.client(ctx, "Cinder", openstack.NewBlockStorageV3, "volumev3", "block-storage")
}

// Image returns the client of Glance.
func (c *Cloud) Image(ctx context.Context) (*gophercloud.ServiceClient, error) {
	return c.client(ctx, "Glance", openstack.NewImageV2, "image")
}

// LoadBalancer returns the client of Octavia.
func (c *Cloud) LoadBalancer(ctx context.Context) (*gophercloud.ServiceClient, error) {
	return c.client(ctx, "Octavia", openstack.NewLoadBalancerV2, "load-balancer")
}

type constructor func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)

func (c *Cloud) client(ctx context.Context, service string, construct constructor, types ...string) (*gophercloud.ServiceClient, error) {
	s, g, err := c.login(ctx)
	if err != nil {
		return nil, err
	}
	visibility := strings.TrimSuffix(cmp.Or(s.auth.entry.ofService(types, "interface"), s.auth.Interface), "URL")
	endpoint := g.endpoint(visibility, types)
	if own := s.auth.entry.ofService(types, "endpoint_override"); own != "" {
		endpoint = gophercloud.NormalizeURL(own)
	}
	if endpoint == "" {
		return nil, hint.With(fmt.Errorf("find %s: %w for the %s interface in region %s", service, ErrNoService, visibility, g.region), "compare `openstack catalog list` with openstack.region and what cluster.yaml asks for")
	}
	client := s.providerClient(service, s)
	client.TokenID = g.token
	client.EndpointLocator = func(gophercloud.EndpointOpts) (string, error) { return endpoint, nil }
	return construct(client, gophercloud.EndpointOpts{})
}

func (c *Cloud) newSession() (*session, error) {
	auth, err := c.auth()
	if err != nil {
		return nil, err
	}
	return &session{auth: auth, next: c.transport(), turn: make(chan struct{}, 1)}, nil
}

func (c *Cloud) login(ctx context.Context) (*session, grant, error) {
	s, err := c.session()
	if err != nil {
		return nil, grant{}, err
	}
	g, err := s.grant(ctx, "")
	if err != nil || c == c.owner {
		return s, g, err
	}
	// What is made in another project could be neither seen nor deleted by the cluster's account.
	project, err := c.owner.Project(ctx)
	if err == nil && project != g.project {
		err = hint.With(fmt.Errorf("use %s: it is of project %s, and the cluster is in project %s", s.auth.Source, g.project, project), "make the application credential in the cluster's project")
	}
	return s, g, err
}

package network

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// portSecurity is on unless Neutron says otherwise. Without it a port takes no groups and needs no address pairs.
type portSecurity struct{ off bool }

func (p *portSecurity) UnmarshalJSON(data []byte) error {
	p.off = string(data) == "false"
	return nil
}

type neutronNetwork struct {
	ID, Name, Description string
	MTU                   int
	External              bool         `json:"router:external"`
	Security              portSecurity `json:"port_security_enabled"`
}

type port struct {
	ID, Name, Description string
	NetworkID             string              `json:"network_id"`
	DeviceID              string              `json:"device_id"`
	DeviceOwner           string              `json:"device_owner"`
	FixedIPs              []ports.IP          `json:"fixed_ips"`
	Groups                []string            `json:"security_groups"`
	Pairs                 []ports.AddressPair `json:"allowed_address_pairs"`
	Security              portSecurity        `json:"port_security_enabled"`
	Revision              int                 `json:"revision_number"`
}

// address returns the port's first IPv4 address.
func (p port) address() netip.Addr {
	for _, ip := range p.FixedIPs {
		if address := parseAddress(ip.IPAddress); address.Is4() {
			return address
		}
	}
	return netip.Addr{}
}

func (p port) has(address netip.Addr) bool {
	return slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool { return ip.IPAddress == address.String() })
}

func (p port) on(subnetID string) bool {
	return slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool { return ip.SubnetID == subnetID })
}

func parseAddress(text string) netip.Addr {
	address, _ := netip.ParseAddr(text)
	return address
}

// A State is what Survey saw. Its methods do no I/O.
type State struct {
	n *Network

	// These hold other people's too.
	networks []neutronNetwork
	subnets  []subnets.Subnet
	ports    []port
	floating []floatingips.FloatingIP
	// These hold only ours.
	routers   []routers.Router
	groups    []groups.SecGroup
	balancers []balancer
	// quota is empty before WithQuota, and if the cloud does not tell.
	quota map[string]quotas.QuotaDetail

	// What the cluster uses. Each has no ID while it is missing.
	network, external neutronNetwork
	subnet            subnets.Subnet
	router            routers.Router
	group             groups.SecGroup
	vipPort           port
	balancer          balancer
}

// Survey reads everything but the quota, in a number of calls that does not depend on the number of machines.
func (n *Network) Survey(ctx context.Context) (*State, error) {
	s, err := n.survey(ctx)
	if err == nil {
		n.latest.Store(s)
	}
	return s, err
}

// WithQuota returns a state whose Refusals go by the quota too.
func (n *Network) WithQuota(ctx context.Context, s *State) (*State, error) {
	var answer struct{ Quota map[string]quotas.QuotaDetail }
	err := quotas.GetDetail(ctx, n.clients.Neutron, n.clients.ProjectID).ExtractInto(&answer)
	if err != nil && !cloud.IsNotFound(err) && cloud.Status(err) != http.StatusForbidden {
		return nil, fmt.Errorf("read the network quota: %w", err)
	}
	with := *s
	with.quota = answer.Quota
	return &with, nil
}

// cachedState returns the latest state if that will do, and else a new one.
func (n *Network) cachedState(ctx context.Context, willDo func(*State) bool) (*State, error) {
	if s := n.latest.Load(); s != nil && willDo(s) {
		return s, nil
	}
	return n.Survey(ctx)
}

// survey returns a state that the caller's tasks may change.
func (n *Network) survey(ctx context.Context) (*State, error) {
	s := &State{n: n}
	neutron, project := n.clients.Neutron, n.clients.ProjectID
	calls, each := errgroup.WithContext(ctx)
	calls.Go(func() (err error) {
		s.networks, err = list(each, "networks", networks.List(neutron, nil), func(page pagination.Page) (found []neutronNetwork, err error) {
			err = networks.ExtractNetworksInto(page, &found)
			return found, err
		})
		return err
	})
	calls.Go(func() (err error) {
		s.subnets, err = list(each, "subnets", subnets.List(neutron, nil), subnets.ExtractSubnets)
		return err
	})
	calls.Go(func() (err error) {
		s.ports, err = n.listPorts(each, ports.ListOpts{ProjectID: project})
		return err
	})
	calls.Go(func() (err error) {
		s.floating, err = n.listFloatingIPs(each, "")
		return err
	})
	calls.Go(func() (err error) {
		s.routers, err = list(each, "routers", routers.List(neutron, routers.ListOpts{ProjectID: project, Description: n.mark()}), routers.ExtractRouters)
		// A cloud with provider networks alone has no routers.
		if cloud.IsNotFound(err) {
			return nil
		}
		return err
	})
	calls.Go(func() (err error) {
		s.groups, err = list(each, "security groups", groups.List(neutron, groups.ListOpts{ProjectID: project, Description: n.mark()}), groups.ExtractGroups)
		return err
	})
	if n.balanced() && n.clients.Octavia != nil {
		calls.Go(func() (err error) {
			s.balancers, err = n.listBalancers(each)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	// A filter that the server does not know is ignored.
	s.routers = where(s.routers, func(r routers.Router) bool { return r.Description == n.mark() })
	s.groups = where(s.groups, func(g groups.SecGroup) bool { return g.Description == n.mark() })
	s.choose()

	// The group is made before the API's port or balancer and deleted after it. So only a group without
	// the port can mean a balancer from before cluster.yaml changed.
	if !n.balanced() && n.clients.Octavia != nil && s.group.ID != "" && s.vipPort.ID == "" {
		var err error
		if s.balancers, err = n.listBalancers(ctx); err != nil && cloud.Status(err) != http.StatusForbidden {
			return nil, err
		}
		s.choose()
	}
	return s, nil
}

// choose picks what the cluster uses. Of twins, which a create that landed very late leaves, it takes the one in use.
func (s *State) choose() {
	ours := where(s.ports, func(p port) bool { return s.n.owns(p.Description) })
	s.vipPort = first(where(ours, func(p port) bool { return p.Description == s.n.mark() }))
	s.balancer = first(s.balancers)
	s.group = prefer(s.groups, func(g groups.SecGroup) bool {
		return slices.ContainsFunc(ours, func(p port) bool { return slices.Contains(p.Groups, g.ID) })
	})
	s.router = prefer(s.routers, func(r routers.Router) bool { return len(s.interfaces(r.ID)) > 0 })

	settings := s.n.cluster.OpenStack
	if settings.Network != "" {
		s.network, _ = s.lookUp(settings.Network)
	} else {
		s.network = prefer(s.ownNetworks(), func(n neutronNetwork) bool { return len(s.subnetsOf(n.ID)) > 0 })
	}
	s.subnet = first(where(s.subnetsOf(s.network.ID), func(sub subnets.Subnet) bool { return sub.CIDR == s.n.cluster.Network.CIDR.Masked().String() }))
	s.external, _ = s.lookUpExternal()
}

func (s *State) ownNetworks() []neutronNetwork {
	return where(s.networks, func(n neutronNetwork) bool { return n.Description == s.n.mark() })
}

func (s *State) subnetsOf(networkID string) []subnets.Subnet {
	return where(s.subnets, func(sub subnets.Subnet) bool { return sub.NetworkID == networkID })
}

// apiPortID returns the port that holds the API's address, or "".
func (s *State) apiPortID() string { return cmp.Or(s.vipPort.ID, s.balancer.VipPortID) }

func (n *Network) listPorts(ctx context.Context, filter ports.ListOpts) ([]port, error) {
	return list(ctx, "ports", ports.List(n.clients.Neutron, filter), func(page pagination.Page) (found []port, err error) {
		err = ports.ExtractPortsInto(page, &found)
		return found, err
	})
}

func list[T any](ctx context.Context, what string, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	all, err := cloud.List(ctx, pager, extract)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", what, err)
	}
	return all, nil
}

func where[T any](all []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !test(item) })
}

func first[T any](all []T) (item T) {
	if len(all) > 0 {
		return all[0]
	}
	return item
}

// prefer returns the first item that passes the test, or else the first of all.
func prefer[T any](all []T, test func(T) bool) T {
	return first(append(where(all, test), all...))
}

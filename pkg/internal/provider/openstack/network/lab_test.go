//go:build openstack && thorough

package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T { t.Helper(); check(t, err); return value }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is missing from %v", part, got)
		}
	}
}

func TestOpenStackNetwork(t *testing.T) {
	lab := labtest.Start(t, "--provider", "openstack")
	t.Setenv("OS_CLIENT_CONFIG_FILE", lab.CloudsFile)
	base := lab.CIDR
	ctx := t.Context()
	account := cloud.New(api.OpenStack{Cloud: "lab"}, t.TempDir(), func(string) string { return "" })
	clients := Clients{ProjectID: must(account.Project(ctx))(t), Nova: must(account.Compute(ctx))(t), Neutron: must(account.Network(ctx))(t), Octavia: must(account.LoadBalancer(ctx))(t)}
	prefix := func(third int) string {
		return fmt.Sprintf("%s.%d", strings.Join(strings.Split(base, ".")[:2], "."), third)
	}
	// Clusters share a name, and so do their machines.
	start := func(third int) (*api.Cluster, *Network, cluster.Mark, cluster.Mark) {
		c, owner := testCluster(prefix(third)), cluster.Owner{Cluster: "net", Identity: fmt.Sprintf("%016x", third)}
		return c, New(c, owner, clients), cluster.Mark{Owner: owner, Pool: api.ControlPlanePool, Number: 1}, cluster.Mark{Owner: owner, Pool: "w", Number: 2}
	}
	survey := func(t *testing.T, n *Network) *State {
		t.Helper()
		return must(n.WithQuota(ctx, must(n.Survey(ctx))(t)))(t)
	}

	t.Run("vip", func(t *testing.T) {
		t.Parallel()
		c, n, leader, worker := start(20)
		all := []cluster.Mark{leader, worker}
		expect(t, survey(t, n).Refusals(nil, all), "[]")
		check(t, n.Prepare(ctx, nil))
		var twice errgroup.Group
		for _, m := range slices.Concat(all, all) {
			twice.Go(func() error { _, err := n.Attach(ctx, m); return err })
		}
		check(t, twice.Wait())
		s := survey(t, n)
		expect(t, append(s.Drift(all), s.Leftovers(all)...), "[]")
		expect(t, []any{s.PublicAPI().IsValid(), s.Attachment(leader.Name()).Floating.IsValid(), s.Attachment(worker.Name()).Floating.IsValid()}, "[true true false]")
		expect(t, []int{len(s.machinePorts(leader.Name()).ports), len(s.machinePorts(leader.Name()).port(0).Pairs), len(s.machinePorts(worker.Name()).port(0).Pairs)}, "[1 1 0]")

		c.Network.KubeAPIVIP = c.Network.KubeAPIVIP.Next()
		mentions(t, n.Prepare(ctx, all), "network.kubeapi_vip", "cannot change")
		c.Network.KubeAPIVIP = c.Network.KubeAPIVIP.Prev()
		many := slices.Clone(all)
		for number := range 2000 {
			many = append(many, cluster.Mark{Owner: worker.Owner, Pool: "w", Number: number + 3})
		}
		mentions(t, s.Refusals(all, many), "quota of ports", "2000 more")

		theirs := must(floatingips.Create(ctx, clients.Neutron, floatingips.CreateOpts{FloatingNetworkID: s.external.ID, PortID: s.Attachment(worker.Name()).Ports[0]}).Extract())(t)
		check(t, ports.Update(ctx, clients.Neutron, s.Attachment(leader.Name()).Ports[0], ports.UpdateOpts{AllowedAddressPairs: &[]ports.AddressPair{}}).Err)
		c.Security, c.Network.DNS, c.Network.MTU, c.OpenStack.NodeFloatingIPs = office(), []netip.Addr{c.Network.KubeAPIVIP}, 1300, api.FloatingNone
		mentions(t, survey(t, n).Drift(all), "MTU", "DNS", "allow tcp/6443 from 192.0.2.0/24", "no longer allow tcp/50000", "address pair", "delete floating IP")
		check(t, n.Prepare(ctx, all))
		s = survey(t, n)
		expect(t, s.Drift(all), "[]")
		expect(t, s.Leftovers(all[:1]), "[port net-w-02]")

		squatter := must(ports.Create(ctx, clients.Neutron, ports.CreateOpts{Name: "squatter", NetworkID: s.network.ID}).Extract())(t)
		mentions(t, n.Prune(ctx, nil), "port squatter", "hint:")
		check(t, ports.Delete(ctx, clients.Neutron, squatter.ID).Err)
		check(t, n.Prune(ctx, nil))
		expect(t, survey(t, n).Leftovers(nil), "[]")
		check(t, floatingips.Delete(ctx, clients.Neutron, theirs.ID).Err)
	})

	t.Run("octavia on an existing network", func(t *testing.T) {
		t.Parallel()
		c, n, leader, worker := start(21)
		all := []cluster.Mark{leader, worker}
		var theirs []string
		for _, third := range []int{21, 22} {
			id := must(networks.Create(ctx, clients.Neutron, networks.CreateOpts{Name: prefix(third)}).Extract())(t).ID
			check(t, subnets.Create(ctx, clients.Neutron, subnets.CreateOpts{NetworkID: id, IPVersion: 4, CIDR: prefix(third) + ".0/24"}).Err)
			theirs = append(theirs, id)
		}
		c.OpenStack = &api.OpenStack{Network: prefix(21), API: api.OpenStackAPI{LoadBalancer: api.LoadBalancerOctavia}, NodeFloatingIPs: api.FloatingNone}
		c.Workers[0].Networks = []api.PoolNetwork{{Network: theirs[1], Addresses: api.AddressRange{First: parseAddress(prefix(22) + ".10"), Last: parseAddress(prefix(22) + ".19")}}}
		check(t, n.Prepare(ctx, nil))
		must(n.Attach(ctx, leader))(t)
		expect(t, len(must(n.Attach(ctx, worker))(t).Ports), "2")
		c.Security = office()
		check(t, n.Prepare(ctx, all))
		s := survey(t, n)
		expect(t, []any{s.Drift(all), s.Changes(worker), len(s.balancer.members), s.machinePorts(worker.Name()).port(1).address()}, "[[] [] 1 "+prefix(22)+".11]")
		mentions(t, s.balancer.listener.AllowedCIDRs, "192.0.2.0/24")

		c.OpenStack.API.LoadBalancer = api.LoadBalancerVIP
		mentions(t, survey(t, n).Refusals(all, all), "load_balancer (octavia -> vip)")
		c.OpenStack.API.LoadBalancer = api.LoadBalancerOctavia
		check(t, n.Detach(ctx, leader.Name()))
		s = survey(t, n)
		expect(t, []int{len(s.balancer.members), len(s.Attachment(leader.Name()).Ports)}, "[0 0]")
		check(t, n.Prune(ctx, nil))
		expect(t, survey(t, n).Leftovers(nil), "[]")
		for _, id := range theirs {
			check(t, networks.Delete(ctx, clients.Neutron, id).Err)
		}
	})
}

package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/mtu"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Drift describes what Prepare would change. It is empty while no machine exists.
func (s *State) Drift(existing []cluster.Mark) []string {
	if len(existing) == 0 || len(s.obstacles(true)) > 0 {
		return nil
	}
	return texts(s.work(existing))
}

// Prepare makes what machines share and lack, and mends the drift of the existing ones. Call it only if a
// machine exists or is wanted.
func (n *Network) Prepare(ctx context.Context, existing []cluster.Mark) error {
	return n.inTurn(ctx, "shared", func() error {
		n.latest.Store(nil)
		s, err := n.survey(ctx)
		if err != nil {
			return err
		}
		var reasons []error
		for _, refusal := range s.obstacles(len(existing) > 0) {
			reasons = append(reasons, errors.New(refusal.Reason))
		}
		if len(reasons) > 0 {
			return errors.Join(reasons...)
		}
		// What a first run built before it failed is no reason to keep its settings.
		if len(existing) == 0 && (len(s.immutableChanges()) > 0 || s.balancer.failed()) {
			if err := s.tearDown(ctx); err != nil {
				return err
			}
			if s, err = n.survey(ctx); err != nil {
				return err
			}
		}
		if err := run(ctx, s.work(existing)); err != nil {
			return err
		}
		n.latest.Store(s)
		return nil
	})
}

// work lists Prepare's tasks in order. Each notes in the state what it made, for those after it.
func (s *State) work(existing []cluster.Mark) []task {
	var tasks []task
	if s.n.cluster.OpenStack.Network == "" {
		tasks = slices.Concat(s.networkWork(), s.subnetWork(), s.routerWork())
	}
	tasks = append(tasks, s.groupWork()...)
	if s.n.balanced() {
		tasks = append(tasks, s.balancerWork()...)
	} else if s.vipPort.ID == "" && s.n.hostsAPI() {
		tasks = append(tasks, s.reserveVIP())
	}
	tasks = append(tasks, s.publicAPIWork()...)
	for _, m := range existing {
		at := s.machinePorts(m.Name())
		if at.port(0).ID == "" {
			continue
		}
		tasks = slices.Concat(tasks, s.securityWork(m, at), s.floatingWork(m, at))
		if s.n.balanced() && m.Pool == api.ControlPlanePool {
			tasks = append(tasks, s.memberWork(m.Name(), at.port(0).address(), s.balancer.members)...)
		}
	}
	return tasks
}

func (s *State) networkWork() []task {
	name, size := s.n.owner.Cluster, s.n.cluster.Network.MTU
	switch {
	case s.network.ID == "":
		return []task{{"create network " + name, amount{"network": 1}, func(ctx context.Context) error {
			opts := networks.CreateOpts{Name: name, Description: s.n.mark()}
			return networks.Create(ctx, s.n.clients.Neutron, mtu.CreateOptsExt{CreateOptsBuilder: opts, MTU: size}).ExtractInto(&s.network)
		}}}
	case size != 0 && size != s.network.MTU:
		return []task{{text: fmt.Sprintf("change the MTU of network %s: %d -> %d", name, s.network.MTU, size), do: func(ctx context.Context) error {
			return networks.Update(ctx, s.n.clients.Neutron, s.network.ID, mtu.UpdateOptsExt{UpdateOptsBuilder: networks.UpdateOpts{}, MTU: size}).Err
		}}}
	}
	return nil
}

func (s *State) subnetWork() []task {
	cidr := s.n.cluster.Network.CIDR.Masked().String()
	dns := []string{}
	for _, server := range s.n.cluster.Network.DNS {
		if !slices.Contains(dns, server.String()) {
			dns = append(dns, server.String())
		}
	}
	switch {
	case s.subnet.ID == "":
		return []task{{"create subnet " + cidr, amount{"subnet": 1}, func(ctx context.Context) error {
			return subnets.Create(ctx, s.n.clients.Neutron, subnets.CreateOpts{
				Name: s.n.owner.Cluster, Description: s.n.mark(), NetworkID: s.network.ID, IPVersion: gophercloud.IPv4, CIDR: cidr,
				GatewayIP: new(s.n.gateway().String()), DNSNameservers: dns, AllocationPools: s.n.allocationPools(),
			}).ExtractIntoStructPtr(&s.subnet, "subnet")
		}}}
	case !slices.Equal(dns, s.subnet.DNSNameservers):
		text := fmt.Sprintf("change the DNS servers of subnet %s: %v -> %v", cidr, s.subnet.DNSNameservers, dns)
		return []task{{text: text, do: func(ctx context.Context) error {
			return subnets.Update(ctx, s.n.clients.Neutron, s.subnet.ID, subnets.UpdateOpts{DNSNameservers: &dns}).Err
		}}}
	}
	return nil
}

func (n *Network) gateway() netip.Addr {
	if gateway := n.cluster.Network.Gateway; gateway.IsValid() {
		return gateway
	}
	return n.cluster.Network.CIDR.Masked().Addr().Next()
}

// allocationPools returns the hosts of the subnet, less the addresses that cluster.yaml gives a use.
func (n *Network) allocationPools() []subnets.AllocationPool {
	cidr, vip := n.cluster.Network.CIDR.Masked(), n.cluster.Network.KubeAPIVIP
	broadcast := cidr.Addr().As4()
	for bit := cidr.Bits(); bit < 32; bit++ {
		broadcast[bit/8] |= 0x80 >> (bit % 8)
	}
	end := netip.AddrFrom4(broadcast)
	taken := []api.AddressRange{{First: n.gateway(), Last: n.gateway()}, {First: vip, Last: vip}, {First: end, Last: end}}
	for _, pool := range n.cluster.Pools() {
		if pool.Addresses.IsValid() {
			taken = append(taken, pool.Addresses)
		}
	}
	slices.SortFunc(taken, func(a, b api.AddressRange) int { return a.First.Compare(b.First) })
	var free []subnets.AllocationPool
	next := cidr.Addr().Next()
	for _, r := range taken {
		if next.Less(r.First) {
			free = append(free, subnets.AllocationPool{Start: next.String(), End: r.First.Prev().String()})
		}
		if !r.Last.Less(next) {
			next = r.Last.Next()
		}
	}
	return free
}

func (s *State) routerWork() []task {
	var tasks []task
	name, neutron := s.n.owner.Cluster, s.n.clients.Neutron
	gateway := &routers.GatewayInfo{NetworkID: s.external.ID}
	if s.router.ID == "" {
		tasks = append(tasks, task{"create router " + name, amount{"router": 1}, func(ctx context.Context) error {
			opts := routers.CreateOpts{Name: name, Description: s.n.mark(), GatewayInfo: gateway}
			return routers.Create(ctx, neutron, opts).ExtractIntoStructPtr(&s.router, "router")
		}})
	} else if s.router.GatewayInfo.NetworkID == "" {
		tasks = append(tasks, task{text: "connect router " + name + " to " + s.external.Name, do: func(ctx context.Context) error {
			return routers.Update(ctx, neutron, s.router.ID, routers.UpdateOpts{GatewayInfo: gateway}).Err
		}})
	}
	if !slices.ContainsFunc(s.interfaces(s.router.ID), func(p port) bool { return p.on(s.subnet.ID) }) {
		tasks = append(tasks, task{"connect the subnet to router " + name, amount{"port": 1}, func(ctx context.Context) error {
			return routers.AddInterface(ctx, neutron, s.router.ID, routers.AddInterfaceOpts{SubnetID: s.subnet.ID}).Err
		}})
	}
	return tasks
}

// interfaces returns the router's ports on tenant networks, be it plain, distributed or highly available.
func (s *State) interfaces(routerID string) []port {
	return where(s.ports, func(p port) bool {
		return p.DeviceID == routerID && (strings.HasPrefix(p.DeviceOwner, "network:router_interface") || p.DeviceOwner == "network:ha_router_replicated_interface")
	})
}

func (s *State) reserveVIP() task {
	vip := s.n.cluster.Network.KubeAPIVIP
	return task{"reserve the API's address " + vip.String(), amount{"port": 1}, func(ctx context.Context) error {
		return ports.Create(ctx, s.n.clients.Neutron, ports.CreateOpts{
			Name: s.n.owner.Cluster + "-kubeapi", Description: s.n.mark(), NetworkID: s.network.ID,
			FixedIPs: []ports.IP{{SubnetID: s.subnet.ID, IPAddress: vip.String()}}, SecurityGroups: s.groupsOn(s.network),
		}).ExtractInto(&s.vipPort)
	}}
}

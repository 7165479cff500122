package network

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// Leftovers describes what Prune would delete.
func (s *State) Leftovers(keep []cluster.Mark) []string {
	if len(keep) == 0 {
		return texts(append(s.tenantRemovals(), s.foundationRemovals()...))
	}
	return texts(s.strays(names(keep)))
}

// Prune deletes what belongs to no machine in keep, which lists the existing and the wanted ones.
// With none, it deletes everything of ours.
func (n *Network) Prune(ctx context.Context, keep []cluster.Mark) error {
	return n.inTurn(ctx, "shared", func() error {
		s, err := n.survey(ctx)
		if err != nil {
			return err
		}
		if len(keep) == 0 {
			return s.tearDown(ctx)
		}
		return run(ctx, deleting(s.strays(names(keep))...))
	})
}

// allMachinePorts returns those of all machines that have a port or a floating IP, by name.
func (s *State) allMachinePorts() []*machinePorts {
	machines := map[string]bool{}
	for _, p := range s.ports {
		machines[s.n.machineOf(p.Description)] = true
	}
	for _, ip := range s.floating {
		machines[s.n.machineOf(ip.Description)] = true
	}
	delete(machines, "")
	var all []*machinePorts
	for _, machine := range slices.Sorted(maps.Keys(machines)) {
		all = append(all, s.machinePorts(machine))
	}
	return all
}

// strays removes what no kept machine uses. What a server holds is never a stray, whoever's server it is.
func (s *State) strays(keep map[string]bool) []task {
	var tasks []task
	for _, member := range s.balancer.members {
		machine := s.n.machineOf(member.Name)
		if machine != "" && !keep[machine] && !s.balancer.failed() && !slices.ContainsFunc(s.machinePorts(machine).ports, held) {
			tasks = append(tasks, s.memberRemoval(member))
		}
	}
	for _, at := range s.allMachinePorts() {
		serving := slices.ContainsFunc(at.ports, held)
		if !keep[at.machine] && !serving {
			tasks = append(tasks, at.removals()...)
			continue
		}
		if !keep[at.machine] {
			continue
		}
		// Twins are left by a create that landed after it had been given up and repeated.
		inUse := at.attachment()
		if inUse.Floating.IsValid() {
			idle := where(at.ownFloating(), func(ip floatingips.FloatingIP) bool { return ip.PortID == "" })
			tasks = append(tasks, s.n.releases(idle, at.machine)...)
		}
		for _, p := range at.ports {
			if serving && !held(p) && !slices.Contains(inUse.Ports, p.ID) {
				tasks = append(tasks, s.n.portRemoval(p))
			}
		}
	}
	return tasks
}

func (s *State) tearDown(ctx context.Context) error {
	s.n.latest.Store(nil)
	for _, at := range s.allMachinePorts() {
		if server, err := s.n.holder(ctx, at.ports); err != nil {
			return err
		} else if server != "" {
			return hint.With(fmt.Errorf("delete the cluster's network: server %s still has port %s", server, at.machine), "delete the server or detach the port, then run the command again")
		}
	}
	if err := run(ctx, deleting(s.tenantRemovals()...)); err != nil {
		return err
	}
	strangers, err := s.strangers(ctx)
	if err != nil {
		return err
	}
	if len(strangers) > 0 {
		return hint.With(fmt.Errorf("delete the cluster's network: it is still used by %s", listed(strangers)),
			"that is not ours to delete; delete or move it (for a Service's balancer: openstack loadbalancer delete --cascade ID), then run the command again")
	}
	return run(ctx, deleting(s.foundationRemovals()...))
}

// tenantRemovals removes all of ours that sits on the network.
func (s *State) tenantRemovals() []task {
	var tasks []task
	for _, at := range s.allMachinePorts() {
		tasks = append(tasks, at.removals()...)
	}
	tasks = append(tasks, s.n.releases(ownFloating(s.floating, s.n.mark(), s.apiPortID()), "the API")...)
	for _, b := range s.balancers {
		tasks = append(tasks, s.n.balancerRemoval(b))
	}
	for _, p := range s.ports {
		if p.Description == s.n.mark() {
			tasks = append(tasks, s.n.portRemoval(p))
		}
	}
	return tasks
}

// foundationRemovals removes the router, the network with its subnet, and the group.
func (s *State) foundationRemovals() []task {
	var tasks []task
	neutron := s.n.clients.Neutron
	for _, router := range s.routers {
		tasks = append(tasks, removal("router "+router.Name, func(ctx context.Context) error {
			for _, p := range s.interfaces(router.ID) {
				if err := routers.RemoveInterface(ctx, neutron, router.ID, routers.RemoveInterfaceOpts{PortID: p.ID}).Err; err != nil && !cloud.IsNotFound(err) {
					return err
				}
			}
			return routers.Delete(ctx, neutron, router.ID).Err
		}))
	}
	for _, network := range s.ownNetworks() {
		tasks = append(tasks, removal("network "+network.Name, func(ctx context.Context) error { return networks.Delete(ctx, neutron, network.ID).Err }))
	}
	for _, group := range s.groups {
		tasks = append(tasks, removal("security group "+group.Name, func(ctx context.Context) error { return groups.Delete(ctx, neutron, group.ID).Err }))
	}
	return tasks
}

// strangers describes what others have that needs our network, router or group. Our own tenants must be gone.
func (s *State) strangers(ctx context.Context) ([]string, error) {
	var found []string
	own := map[string]bool{}
	for _, router := range s.routers {
		own[router.ID] = true
	}
	for _, group := range s.groups {
		own[group.ID] = true
	}
	for _, network := range s.ownNetworks() {
		own[network.ID] = true
		for _, subnet := range s.subnetsOf(network.ID) {
			if !s.n.owns(subnet.Description) {
				found = append(found, fmt.Sprintf("subnet %s (%s)", subnet.CIDR, subnet.ID))
			}
		}
		// A network's owner sees other projects' ports on it too.
		remaining, err := s.n.listPorts(ctx, ports.ListOpts{NetworkID: network.ID})
		if err != nil {
			return nil, err
		}
		for _, p := range remaining {
			if !own[p.DeviceID] && p.DeviceOwner != "network:dhcp" && p.DeviceOwner != "network:distributed" {
				found = append(found, describe(p))
			}
		}
	}
	for _, router := range s.routers {
		for _, p := range s.interfaces(router.ID) {
			if !own[p.NetworkID] {
				found = append(found, "network "+s.label(p.NetworkID))
			}
		}
	}
	for _, p := range s.ports {
		if !s.n.owns(p.Description) && slices.ContainsFunc(p.Groups, func(id string) bool { return own[id] }) {
			found = append(found, describe(p))
		}
	}
	return found, nil
}

// describe names what a port stands for.
func describe(p port) string {
	switch {
	case strings.HasPrefix(p.Name, "octavia-lb-vrrp-"):
		return "a load balancer's amphora"
	case strings.HasPrefix(p.Name, "octavia-lb-"):
		return "load balancer " + strings.TrimPrefix(p.Name, "octavia-lb-")
	case strings.HasPrefix(p.Name, "ovn-lb-vip-"):
		return "load balancer " + strings.TrimPrefix(p.Name, "ovn-lb-vip-")
	case strings.HasPrefix(p.DeviceOwner, "compute:"):
		return "server " + p.DeviceID
	case strings.Contains(p.DeviceOwner, "router"):
		return "router " + p.DeviceID
	}
	return fmt.Sprintf("port %s (%s)", cmp.Or(p.Name, p.address().String()), p.ID)
}

package network

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Refusals returns why the existing machines cannot be kept or the wanted ones made, quota included.
// Want may repeat existing machines, and includes surge. With none wanted there is none: a cluster can always be destroyed.
func (s *State) Refusals(existing, want []cluster.Mark) []cluster.Refusal {
	if len(want) == 0 {
		return nil
	}
	if refusals := s.obstacles(len(existing) > 0); len(refusals) > 0 {
		return refusals
	}
	var refusals []cluster.Refusal
	tasks := s.work(existing)
	seen := names(existing)
	for _, m := range want {
		if seen[m.Name()] {
			continue
		}
		seen[m.Name()] = true
		at := s.machinePorts(m.Name())
		if err := s.checkAddresses(m); err != nil {
			refusals = append(refusals, cluster.Refusal{Pool: m.Pool, Node: m.Name(), Reason: err.Error()})
			continue
		}
		tasks = slices.Concat(tasks, s.portWork(m, at), s.floatingWork(m, at))
	}
	return append(refusals, s.overQuota(tasks)...)
}

// NoDNS is about a subnet of ours with no name servers. Neutron's dnsmasq then offers itself, and by default forwards nothing.
const NoDNS = "network.dns is not set, and on some clouds nodes then resolve no names and never join; set it unless yours provides DNS"

// Warnings returns what may keep a new machine from working. Once the subnet exists, its nodes have shown whether it does.
func (s *State) Warnings() []string {
	if c := s.n.cluster; c.OpenStack.Network == "" && s.subnet.ID == "" && len(c.Network.DNS) == 0 {
		return []string{NoDNS}
	}
	return nil
}

func names(machines []cluster.Mark) map[string]bool {
	set := map[string]bool{}
	for _, m := range machines {
		set[m.Name()] = true
	}
	return set
}

// obstacles returns what keeps the shared things from being as cluster.yaml says.
func (s *State) obstacles(live bool) []cluster.Refusal {
	var refusals []cluster.Refusal
	refuse := func(format string, args ...any) {
		refusals = append(refusals, cluster.Refusal{Reason: fmt.Sprintf(format, args...)})
	}
	c := s.n.cluster
	if name := c.OpenStack.Network; name != "" {
		switch _, err := s.lookUp(name); {
		case err != nil:
			refuse("openstack.network: %v", err)
		case s.n.owns(s.network.Description):
			refuse("openstack.network: %q was made for this cluster and goes with it; remove the key", name)
		case s.subnet.ID == "":
			var cidrs []string
			for _, subnet := range s.subnetsOf(s.network.ID) {
				cidrs = append(cidrs, subnet.CIDR)
			}
			refuse("openstack.network: %q has no subnet %s; set network.cidr to one that it has (%s)", name, c.Network.CIDR, listed(cidrs))
		case s.network.Security.off && len(c.Security) > 0:
			refuse("security: network %q has port security off, so no rule would hold; turn it on or remove the rules", name)
		}
	}
	if _, err := s.lookUpExternal(); err != nil && s.needsExternal() {
		refuse("openstack.external_net: %v", err)
	}
	if s.n.balanced() && s.n.clients.Octavia == nil {
		refuse("openstack.api.load_balancer: this cloud has no Octavia; use vip")
	}
	for _, pool := range c.Pools() {
		for i, nic := range pool.Networks {
			if _, err := s.lookUp(nic.Network); err != nil {
				refusals = append(refusals, cluster.Refusal{Pool: pool.Name, Reason: fmt.Sprintf("networks[%d]: %v", i, err)})
			}
		}
	}
	if len(refusals) > 0 {
		return refusals
	}
	changed := s.immutableChanges()
	if live {
		for _, change := range changed {
			refuse("%s cannot change while the cluster has machines; put it back, or destroy the cluster first", change)
		}
	}
	for _, p := range s.ports {
		if len(changed) == 0 && s.n.hostsAPI() && p.NetworkID == s.network.ID && p.has(c.Network.KubeAPIVIP) && p.ID != s.apiPortID() && !s.balancer.pending() {
			refuse("%s", s.vipTakenBy(p))
		}
	}
	return refusals
}

func (s *State) vipTakenBy(p port) string {
	return fmt.Sprintf("network.kubeapi_vip: %s is taken by %s; choose a free address, or adopt the control planes that share it", s.n.cluster.Network.KubeAPIVIP, describe(p))
}

func (s *State) needsExternal() bool {
	settings := s.n.cluster.OpenStack
	return settings.Network == "" || s.n.publishesAPI() || s.n.wantsFloatingIP(cluster.Mark{Pool: s.n.cluster.ControlPlane.Name})
}

// immutableChanges names the settings that differ from what was built, and that machines depend on.
func (s *State) immutableChanges() []string {
	var changes []string
	differs := func(key, have, want string) {
		if change := fmt.Sprintf("%s (%s -> %s)", key, have, want); have != "" && have != want && !slices.Contains(changes, change) {
			changes = append(changes, change)
		}
	}
	c := s.n.cluster
	cidr := c.Network.CIDR.Masked().String()
	used := []string{s.balancer.VipSubnetID}
	for _, p := range s.ports {
		if p.Description == s.n.mark() || p.Description == s.n.portMark(s.n.machineOf(p.Description), 0) {
			for _, ip := range p.FixedIPs {
				used = append(used, ip.SubnetID)
			}
		}
	}
	for _, subnet := range s.subnets {
		ours := subnet.Description == s.n.mark()
		if subnet.IPVersion != 4 || !ours && !slices.Contains(used, subnet.ID) {
			continue
		}
		if subnet.NetworkID != s.network.ID {
			differs("openstack.network", s.label(subnet.NetworkID), s.label(s.network.ID))
		}
		differs("network.cidr", subnet.CIDR, cidr)
		if ours && subnet.CIDR == cidr {
			differs("network.gateway", subnet.GatewayIP, s.n.gateway().String())
		}
	}
	if have := s.router.GatewayInfo.NetworkID; have != "" && s.external.ID != "" {
		differs("openstack.external_net", s.label(have), s.label(s.external.ID))
	}
	kind := "vip"
	if s.n.balanced() {
		kind = "octavia"
	}
	if s.vipPort.ID != "" {
		differs("openstack.api.load_balancer", "vip", kind)
		differs("network.kubeapi_vip", s.vipPort.address().String(), c.Network.KubeAPIVIP.String())
	}
	if s.balancer.ID != "" {
		differs("openstack.api.load_balancer", "octavia", kind)
		differs("network.kubeapi_vip", s.balancer.VipAddress, c.Network.KubeAPIVIP.String())
	}
	return changes
}

// label returns a network's name if that is enough to tell it, and else its id.
func (s *State) label(networkID string) string {
	if networkID == "" {
		return "a new one"
	}
	name := first(where(s.networks, func(n neutronNetwork) bool { return n.ID == networkID })).Name
	if _, err := s.lookUp(name); err != nil || name == "" {
		return networkID
	}
	return name
}

// lookUp finds a network by its id or its name.
func (s *State) lookUp(name string) (neutronNetwork, error) {
	return only(s.networks, "network", name)
}

func (s *State) lookUpExternal() (neutronNetwork, error) {
	external := where(s.networks, func(n neutronNetwork) bool { return n.External })
	if name := s.n.cluster.OpenStack.ExternalNet; name != "" {
		return only(external, "external network", name)
	}
	if len(external) == 1 {
		return external[0], nil
	}
	// A second external network, added later, must not stop a cluster that has settled on the first.
	settled := s.router.GatewayInfo.NetworkID
	for _, ip := range s.floating {
		if settled == "" && s.n.owns(ip.Description) {
			settled = ip.FloatingNetworkID
		}
	}
	switch {
	case settled != "":
		return only(external, "external network", settled)
	case len(external) == 0:
		return neutronNetwork{}, errors.New("the project sees no external network; set openstack.network to an existing one and ask for no floating IPs")
	}
	return neutronNetwork{}, fmt.Errorf("there are several external networks; name one (%s)", networkNames(external))
}

func only(among []neutronNetwork, kind, name string) (neutronNetwork, error) {
	var ids []string
	var found neutronNetwork
	for _, n := range among {
		if n.ID == name {
			return n, nil
		}
		if n.Name == name {
			found, ids = n, append(ids, n.ID)
		}
	}
	switch len(ids) {
	case 0:
		return found, fmt.Errorf("the project sees no %s %q; name one that it does (%s)", kind, name, networkNames(among))
	case 1:
		return found, nil
	}
	return neutronNetwork{}, fmt.Errorf("%d networks are named %q; give the id of one (%s)", len(ids), name, listed(ids))
}

func networkNames(networks []neutronNetwork) string {
	var all []string
	for _, n := range networks {
		all = append(all, n.Name)
	}
	return listed(all)
}

func listed(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ", ")
}

// checkAddresses finds static addresses that a new machine cannot have.
func (s *State) checkAddresses(m cluster.Mark) error {
	for i, nic := range s.nics(m) {
		if nic.err != nil {
			return nic.err
		}
		for _, p := range s.ports {
			if p.NetworkID == nic.network.ID && p.has(nic.address) && p.Description != s.n.portMark(m.Name(), i) {
				return fmt.Errorf("its address %s is taken by %s; free it or change addresses", nic.address, describe(p))
			}
		}
	}
	return nil
}

func (s *State) overQuota(tasks []task) []cluster.Refusal {
	needs := amount{}
	for _, t := range tasks {
		for resource, count := range t.needs {
			needs[resource] += count
		}
	}
	var refusals []cluster.Refusal
	for _, resource := range slices.Sorted(maps.Keys(needs)) {
		quota, known := s.quota[resource]
		free := max(quota.Limit-quota.Used-quota.Reserved, 0)
		if known && quota.Limit >= 0 && needs[resource] > free {
			noun := strings.NewReplacer("floatingip", "floating IP", "_", " ").Replace(resource)
			refusals = append(refusals, cluster.Refusal{Reason: fmt.Sprintf(
				"the project's quota of %ss is too low: %d more needed, %d of %d free; free some or have the quota raised", noun, needs[resource], free, quota.Limit)})
		}
	}
	return refusals
}

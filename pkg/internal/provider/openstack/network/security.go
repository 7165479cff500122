package network

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// defaultRules is how many rules Neutron puts in a new group. They let all traffic out, and stay.
const defaultRules = 2

// openings returns what the group must let in.
func (s *State) openings() []provider.Opening {
	var trusted []netip.Prefix
	for _, pool := range s.n.cluster.Pools() {
		for _, nic := range pool.Networks {
			trusted = append(trusted, nic.CIDR)
			// An external network is not the cluster's own, however its machines are plugged in.
			if network, err := s.lookUp(nic.Network); err == nil && !network.External && !nic.CIDR.IsValid() {
				for _, subnet := range s.subnetsOf(network.ID) {
					cidr, _ := netip.ParsePrefix(subnet.CIDR)
					trusted = append(trusted, cidr)
				}
			}
		}
	}
	return provider.Openings(s.n.cluster, trusted...)
}

// openingOf returns what a stored rule lets in, and false if it is of a kind that we never write.
func openingOf(r rules.SecGroupRule) (provider.Opening, bool) {
	everyone := map[string]string{"IPv4": "0.0.0.0/0", "IPv6": "::/0"}[r.EtherType]
	source, err := netip.ParsePrefix(cmp.Or(r.RemoteIPPrefix, everyone))
	protocol := cmp.Or(map[string]string{"1": "icmp", "6": "tcp", "17": "udp"}[r.Protocol], r.Protocol)
	plain := err == nil && r.Direction == "ingress" && r.PortRangeMin == r.PortRangeMax && r.RemoteGroupID+r.RemoteAddressGroupID == ""
	return provider.Opening{Protocol: protocol, Port: r.PortRangeMin, Source: source.Masked()}, plain
}

// groupWork adds rules before it removes any. Some Neutrons never return a rule's description, and only there is one
// ours because we could have written it. Other rules stay, and count: Neutron refuses a second one alike.
func (s *State) groupWork() []task {
	var tasks, surplus []task
	name, neutron := s.n.owner.Cluster, s.n.clients.Neutron
	if s.group.ID == "" {
		tasks = append(tasks, task{"create security group " + name, amount{"security_group": 1, "security_group_rule": defaultRules}, func(ctx context.Context) error {
			return groups.Create(ctx, neutron, groups.CreateOpts{Name: name, Description: s.n.mark()}).ExtractIntoStructPtr(&s.group, "security_group")
		}})
	}
	wanted := s.openings()
	described := slices.ContainsFunc(s.group.Rules, func(r rules.SecGroupRule) bool { return s.n.owns(r.Description) })
	var present []provider.Opening
	for _, r := range s.group.Rules {
		if o, plain := openingOf(r); plain && slices.Contains(wanted, o) {
			present = append(present, o)
		} else if s.n.owns(r.Description) || plain && r.Description == "" && !described {
			surplus = append(surplus, removal("no longer allow "+o.String(), func(ctx context.Context) error {
				return rules.Delete(ctx, neutron, r.ID).Err
			}))
		}
	}
	for _, o := range wanted {
		if slices.Contains(present, o) {
			continue
		}
		tasks = append(tasks, task{"allow " + o.String(), amount{"security_group_rule": 1}, func(ctx context.Context) error {
			family := rules.EtherType4
			if o.Source.Addr().Is6() {
				family = rules.EtherType6
			}
			return rules.Create(ctx, neutron, rules.CreateOpts{
				SecGroupID: s.group.ID, Description: s.n.mark(), Direction: rules.DirIngress, EtherType: family,
				Protocol: rules.RuleProtocol(o.Protocol), PortRangeMin: o.Port, PortRangeMax: o.Port, RemoteIPPrefix: o.Source.String(),
			}).Err
		}})
	}
	return append(tasks, surplus...)
}

// groupsOn returns the security groups of a new port on the network.
func (s *State) groupsOn(network neutronNetwork) *[]string {
	if network.Security.off {
		return nil
	}
	return &[]string{s.group.ID}
}

// apiSources returns who may reach the API, sorted. A proxying balancer must check that itself, as the
// machines see only its address.
func (s *State) apiSources() []string {
	var sources []string
	for _, o := range s.openings() {
		if o.Source.Addr().Is4() && (o.Protocol == "" || o.Protocol == "tcp" && o.Port == provider.APIPort) {
			sources = append(sources, o.Source.String())
		}
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

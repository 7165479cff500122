package network

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// PublicAPI returns the floating IP of the API, which is invalid if there is none yet or none is wanted.
func (s *State) PublicAPI() netip.Addr {
	if !s.n.publishesAPI() {
		return netip.Addr{}
	}
	return floatingOn(s.floating, s.apiPortID())
}

func floatingOn(all []floatingips.FloatingIP, portID string) netip.Addr {
	for _, ip := range all {
		if portID != "" && ip.PortID == portID {
			return parseAddress(ip.FloatingIP)
		}
	}
	return netip.Addr{}
}

// listFloatingIPs lists the project's, or only those with a description.
func (n *Network) listFloatingIPs(ctx context.Context, description string) ([]floatingips.FloatingIP, error) {
	filter := floatingips.ListOpts{ProjectID: n.clients.ProjectID, Description: description}
	found, err := list(ctx, "floating IPs", floatingips.List(n.clients.Neutron, filter), floatingips.ExtractFloatingIPs)
	// A cloud with provider networks alone has none.
	if cloud.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

// ownFloating returns those with the mark. One that somebody has moved to another port is theirs now.
func ownFloating(all []floatingips.FloatingIP, mark, portID string) []floatingips.FloatingIP {
	return where(all, func(ip floatingips.FloatingIP) bool {
		return ip.Description == mark && (ip.PortID == "" || ip.PortID == portID)
	})
}

func (n *Network) releases(ips []floatingips.FloatingIP, holder string) []task {
	var tasks []task
	for _, ip := range ips {
		tasks = append(tasks, removal(fmt.Sprintf("floating IP %s of %s", ip.FloatingIP, holder), func(ctx context.Context) error {
			return floatingips.Delete(ctx, n.clients.Neutron, ip.ID).Err
		}))
	}
	return tasks
}

func (s *State) publicAPIWork() []task {
	if !s.n.publishesAPI() {
		return deleting(s.n.releases(ownFloating(s.floating, s.n.mark(), s.apiPortID()), "the API")...)
	}
	return s.associate(&s.floating, s.n.mark(), "the API", s.apiPortID)
}

func (s *State) floatingWork(m cluster.Mark, at *machinePorts) []task {
	if !s.n.wantsFloatingIP(m) {
		return deleting(s.n.releases(at.ownFloating(), at.machine)...)
	}
	return s.associate(&at.floating, s.n.machineMark(at.machine), at.machine, func() string { return at.port(0).ID })
}

// associate gives a floating IP to a port, which an earlier task may yet have to make. Anybody's will do.
func (s *State) associate(known *[]floatingips.FloatingIP, mark, holder string, portID func() string) []task {
	if floatingOn(*known, portID()).IsValid() {
		return nil
	}
	note := func(ip *floatingips.FloatingIP, err error) error {
		if cloud.IsNotFound(err) {
			return hint.With(err, "a router must join the cluster's subnet to %s", s.external.Name)
		} else if err == nil {
			*known = append(*known, *ip)
		}
		return err
	}
	if idle := first(ownFloating(*known, mark, "")); idle.ID != "" {
		return []task{{text: fmt.Sprintf("give floating IP %s back to %s", idle.FloatingIP, holder), do: func(ctx context.Context) error {
			return note(floatingips.Update(ctx, s.n.clients.Neutron, idle.ID, floatingips.UpdateOpts{PortID: new(portID())}).Extract())
		}}}
	}
	return []task{{"give a floating IP to " + holder, amount{"floatingip": 1}, func(ctx context.Context) error {
		opts := floatingips.CreateOpts{Description: mark, FloatingNetworkID: s.external.ID, PortID: portID()}
		return note(floatingips.Create(ctx, s.n.clients.Neutron, opts).Extract())
	}}}
}

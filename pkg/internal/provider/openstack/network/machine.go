package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// An Attachment is a machine's place on the network.
type Attachment struct {
	// Ports are the ids of its NICs in order, the cluster's network first.
	Ports []string
	// Fixed is its address on the cluster's network. Floating is invalid if it has none.
	Fixed, Floating netip.Addr
}

// A node is what is known of one machine. Tasks note in it what they make.
type machinePorts struct {
	n       *Network
	machine string
	// ports are the machine's, and floating may be anybody's.
	ports    []port
	floating []floatingips.FloatingIP
}

func (n *Network) machinePorts(machine string, all []port, floating []floatingips.FloatingIP) *machinePorts {
	own := where(all, func(p port) bool { return n.machineOf(p.Description) == machine })
	return &machinePorts{n, machine, own, slices.Clip(floating)}
}

func (s *State) machinePorts(machine string) *machinePorts {
	return s.n.machinePorts(machine, s.ports, s.floating)
}

func held(p port) bool { return p.DeviceID != "" }

// port returns that of a NIC, with no ID if it is missing. Of twins, it is the one in use.
func (at *machinePorts) port(nic int) port {
	twins := where(at.ports, func(p port) bool { return p.Description == at.n.portMark(at.machine, nic) })
	return first(slices.Concat(where(twins, held), where(twins, func(p port) bool { return floatingOn(at.floating, p.ID).IsValid() }), twins))
}

func (at *machinePorts) ownFloating() []floatingips.FloatingIP {
	return ownFloating(at.floating, at.n.machineMark(at.machine), at.port(0).ID)
}

func (at *machinePorts) attachment() Attachment {
	a := Attachment{Fixed: at.port(0).address(), Floating: floatingOn(at.floating, at.port(0).ID)}
	for nic := 0; at.port(nic).ID != ""; nic++ {
		a.Ports = append(a.Ports, at.port(nic).ID)
	}
	return a
}

// Attachment returns what the named machine has, which may be nothing.
func (s *State) Attachment(machine string) Attachment { return s.machinePorts(machine).attachment() }

// Attach makes or finishes a machine's ports, floating IP and balancer member. Call it after Prepare and
// before the server is created. A machine whose ports a server holds gets no further ones.
func (n *Network) Attach(ctx context.Context, m cluster.Mark) (Attachment, error) {
	var made Attachment
	err := n.inTurn(ctx, "machine "+m.Name(), func() error {
		member := n.balanced() && m.Pool == api.ControlPlanePool
		prepared := func(s *State) bool {
			return s.subnet.ID != "" && s.group.ID != "" && (!member || s.balancer.pool.ID != "")
		}
		s, err := n.cachedState(ctx, prepared)
		if err != nil {
			return err
		}
		if !prepared(s) {
			return hint.With(errors.New("the cluster's network is incomplete"), "run apply again")
		}
		at, err := n.look(ctx, m.Name(), n.wantsFloatingIP(m))
		if err != nil {
			return err
		}
		if err := run(ctx, s.portWork(m, at)); err != nil {
			return err
		}
		if err := run(ctx, append(s.securityWork(m, at), s.floatingWork(m, at)...)); err != nil {
			return err
		}
		made = at.attachment()
		if member {
			return s.setMember(ctx, m.Name(), made.Fixed)
		}
		return nil
	})
	if err != nil {
		return Attachment{}, err
	}
	return made, nil
}

// look reads a machine's ports afresh. Without a port it can only have an idle floating IP, which may not matter.
func (n *Network) look(ctx context.Context, machine string, idleMatters bool) (*machinePorts, error) {
	filter := ports.ListOpts{ProjectID: n.clients.ProjectID, Name: machine}
	// The name only shortens the listing. A port that somebody has renamed is still the machine's.
	if s := n.latest.Load(); s != nil && slices.ContainsFunc(s.machinePorts(machine).ports, func(p port) bool { return p.Name != machine }) {
		filter.Name = ""
	}
	found, err := n.listPorts(ctx, filter)
	if err != nil {
		return nil, err
	}
	at := n.machinePorts(machine, found, nil)
	switch {
	case len(at.ports) > 0:
		at.floating, err = n.listFloatingIPs(ctx, "")
	case idleMatters:
		at.floating, err = n.listFloatingIPs(ctx, n.machineMark(machine))
	}
	return at, err
}

// Detach deletes all that Attach made for the named machine. Call it once the server is gone: it leaves
// alone a machine whose ports a server holds.
func (n *Network) Detach(ctx context.Context, machine string) error {
	return n.inTurn(ctx, "machine "+machine, func() error {
		at, err := n.look(ctx, machine, true)
		if err != nil {
			return err
		}
		if server, err := n.holder(ctx, at.ports); server != "" || err != nil {
			return err
		}
		// The member goes first, as its address is free for others once the port is gone.
		if n.balanced() {
			s, err := n.cachedState(ctx, func(s *State) bool { return s.balancer.pool.ID != "" })
			if err != nil {
				return err
			}
			if s.balancer.pool.ID != "" {
				// A broken balancer takes no changes, and must not keep the cluster from being destroyed.
				if err := s.setMember(ctx, machine, netip.Addr{}); err != nil && !errors.Is(err, errBalancerFailed) && !cloud.IsNotFound(err) {
					return err
				}
			}
		}
		return run(ctx, deleting(at.removals()...))
	})
}

// holder returns the id of a server that has one of the ports, or "". Nova can leave its id on a port when it deletes a server.
func (n *Network) holder(ctx context.Context, all []port) (string, error) {
	for _, p := range where(all, held) {
		if err := servers.Get(ctx, n.clients.Nova, p.DeviceID).Err; err == nil {
			return p.DeviceID, nil
		} else if !cloud.IsNotFound(err) {
			return "", fmt.Errorf("look for the server of port %s: %w", p.Name, err)
		}
	}
	return "", nil
}

func (at *machinePorts) removals() []task {
	tasks := at.n.releases(at.ownFloating(), at.machine)
	for _, p := range at.ports {
		tasks = append(tasks, at.n.portRemoval(p))
	}
	return tasks
}

func (n *Network) portRemoval(p port) task {
	return removal("port "+p.Name, func(ctx context.Context) error { return ports.Delete(ctx, n.clients.Neutron, p.ID).Err })
}

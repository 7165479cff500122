package network

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// Find returns the attachment that a server would have after Adopt, or why the network is not as cluster.yaml says.
func (n *Network) Find(ctx context.Context, m cluster.Mark, serverID string) (Attachment, error) {
	seen, err := n.cachedState(ctx, func(*State) bool { return true })
	if err != nil {
		return Attachment{}, err
	}
	s := *seen
	s.ports = slices.Clone(s.ports)
	if _, err := s.adoptionWork(m, serverID); err != nil {
		return Attachment{}, err
	}
	return s.Attachment(m.Name()), nil
}

// Adopt marks a server's ports, and with a control plane the port that reserves the API's address.
// Networks, routers, security groups and floating IPs stay whose they are.
func (n *Network) Adopt(ctx context.Context, m cluster.Mark, serverID string) error {
	return n.inTurn(ctx, "shared", func() error {
		defer n.latest.Store(nil)
		s, err := n.survey(ctx)
		if err != nil {
			return err
		}
		tasks, err := s.adoptionWork(m, serverID)
		if err != nil {
			return err
		}
		return run(ctx, tasks)
	})
}

// adoptionWork leaves the state as it will be once the tasks are done.
func (s *State) adoptionWork(m cluster.Mark, serverID string) ([]task, error) {
	c := s.n.cluster
	free := where(s.ports, func(p port) bool { return p.DeviceID == serverID })
	main := first(where(free, func(p port) bool { return c.Network.CIDR.Contains(p.address()) }))
	switch {
	case main.ID == "":
		return nil, hint.With(fmt.Errorf("its server has no port in %s", c.Network.CIDR), "correct network.cidr")
	case main.NetworkID != s.network.ID:
		return nil, hint.With(fmt.Errorf("its server is on the network %s, which cluster.yaml does not name", s.label(main.NetworkID)),
			"set openstack.network to that, and network.kubeapi_vip to the address that the control planes share")
	}

	var tasks []task
	for i, want := range s.nics(m) {
		p := first(where(free, func(p port) bool { return want.metBy(p) && (i > 0 || p.ID == main.ID) }))
		switch {
		case want.err != nil:
			return nil, want.err
		case p.ID == "" && i == 0:
			return nil, hint.With(fmt.Errorf("its address is %s, and its pool's addresses give it %s", main.address(), want.address), "correct addresses, or remove the key")
		case p.ID == "":
			return nil, hint.With(fmt.Errorf("its server has no port as networks[%d] describes", i-1), "correct the pool's networks")
		}
		free = where(free, func(other port) bool { return other.ID != p.ID })
		marking, err := s.claim(p, m.Name(), s.n.portMark(m.Name(), i))
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, marking...)
	}

	// This comes after the server's own ports, which keep a teardown from starting while the server is not ours yet.
	vip := c.Network.KubeAPIVIP
	reserved := first(where(s.ports, func(p port) bool { return p.NetworkID == s.network.ID && p.has(vip) }))
	if s.n.announcesVIP(m) && reserved.ID != "" && reserved.DeviceID+reserved.DeviceOwner == "" {
		if !main.Security.off && !main.allows(vip) && reserved.Description != s.n.mark() {
			return nil, hint.With(fmt.Errorf("network.kubeapi_vip: %s belongs to %s, and this control plane may not use it", vip, describe(reserved)),
				"set the key to the allowed address pair of port %s", main.ID)
		}
		marking, err := s.claim(reserved, reserved.Name, s.n.mark())
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, marking...)
	}
	s.choose()

	obstacles := s.obstacles(true)
	if !s.n.announcesVIP(m) && !s.n.balanced() {
		// A worker may be adopted before the control plane that brings the address along.
		obstacles = where(obstacles, func(r cluster.Refusal) bool { return r.Reason != s.vipTakenBy(reserved) })
	}
	var reasons []error
	for _, refusal := range obstacles {
		reasons = append(reasons, errors.New(refusal.Reason))
	}
	return tasks, errors.Join(reasons...)
}

// claim notes a port's name and mark in the state, and returns the task that writes them if they are new.
func (s *State) claim(p port, name, mark string) ([]task, error) {
	if p.Description == mark {
		return nil, nil
	}
	if isMark(p.Description) {
		return nil, hint.With(fmt.Errorf("port %s carries another mark: %s", p.ID, p.Description), "if no cluster has it any more, clear its description")
	}
	noted := &s.ports[slices.IndexFunc(s.ports, func(other port) bool { return other.ID == p.ID })]
	noted.Name, noted.Description = name, mark
	return []task{{text: "mark port " + p.ID, do: func(ctx context.Context) error {
		return ports.Update(ctx, s.n.clients.Neutron, p.ID, ports.UpdateOpts{Name: &name, Description: &mark}).Err
	}}}, nil
}

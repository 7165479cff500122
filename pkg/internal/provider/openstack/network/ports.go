package network

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A nic is a port that a machine should have.
type nic struct {
	network  neutronNetwork
	subnetID string
	// address is invalid if Neutron is to choose.
	address netip.Addr
	// err says why there can be no such port.
	err error
}

func (want nic) metBy(p port) bool {
	return p.NetworkID == want.network.ID && (!want.address.IsValid() || p.has(want.address))
}

// nics returns a machine's, the one on the cluster's network first.
func (s *State) nics(m cluster.Mark) []nic {
	all := []nic{{network: s.network, subnetID: s.subnet.ID, address: m.Address}}
	if pool := s.n.cluster.Pool(m.Pool); pool != nil {
		for i, further := range pool.Networks {
			want, err := s.furtherNIC(further, m.Number)
			if err != nil {
				want.err = fmt.Errorf("networks[%d]: %w", i, err)
			}
			all = append(all, want)
		}
	}
	return all
}

func (s *State) furtherNIC(further api.PoolNetwork, number int) (nic, error) {
	network, err := s.lookUp(further.Network)
	if err != nil || !further.Addresses.IsValid() {
		return nic{network: network}, err
	}
	address, fits := further.Addresses.Nth(number)
	if !fits {
		return nic{}, fmt.Errorf("the addresses end before number %d; widen the range", number)
	}
	for _, subnet := range s.subnetsOf(network.ID) {
		if cidr, err := netip.ParsePrefix(subnet.CIDR); err == nil && cidr.Contains(address) {
			return nic{network: network, subnetID: subnet.ID, address: address}, nil
		}
	}
	return nic{}, fmt.Errorf("no subnet of %q holds %s; change addresses", further.Network, address)
}

// Changes returns how an existing machine's further NICs differ from its pool's. Each costs a replacement.
func (s *State) Changes(m cluster.Mark) []cluster.Change {
	at, nics := s.machinePorts(m.Name()), s.nics(m)
	var changes []cluster.Change
	for i := 1; i < len(nics) || at.port(i).ID != ""; i++ {
		have, from, to := at.port(i), "none", "none"
		if have.ID != "" {
			from = s.label(have.NetworkID)
		}
		if i < len(nics) {
			// A network that cannot be found is refused as such.
			if nics[i].err != nil || nics[i].metBy(have) {
				continue
			}
			to = s.label(nics[i].network.ID)
			if nics[i].address.IsValid() {
				to += " " + nics[i].address.String()
				if have.address().IsValid() {
					from += " " + have.address().String()
				}
			}
		}
		changes = append(changes, cluster.Change{Text: fmt.Sprintf("networks[%d] %s -> %s", i-1, from, to), Cost: cluster.Replacement})
	}
	return changes
}

// portWork gives a machine that has no server yet just the ports that it should have.
func (s *State) portWork(m cluster.Mark, at *machinePorts) []task {
	if slices.ContainsFunc(at.ports, held) {
		return nil
	}
	var fitting []port
	var creations []task
	for i, want := range s.nics(m) {
		if have := at.port(i); have.ID != "" && want.metBy(have) {
			fitting = append(fitting, have)
			continue
		}
		creations = append(creations, task{"create a port for " + at.machine, amount{"port": 1}, func(ctx context.Context) error {
			if want.err != nil {
				return want.err
			}
			opts := ports.CreateOpts{Name: at.machine, Description: s.n.portMark(at.machine, i), NetworkID: want.network.ID, SecurityGroups: s.groupsOn(want.network)}
			if want.address.IsValid() {
				opts.FixedIPs = []ports.IP{{SubnetID: want.subnetID, IPAddress: want.address.String()}}
			} else if want.subnetID != "" {
				opts.FixedIPs = []ports.IP{{SubnetID: want.subnetID}}
			}
			if i == 0 && s.n.announcesVIP(m) && !want.network.Security.off {
				opts.AllowedAddressPairs = []ports.AddressPair{{IPAddress: s.n.cluster.Network.KubeAPIVIP.String()}}
			}
			var made port
			if err := ports.Create(ctx, s.n.clients.Neutron, opts).ExtractInto(&made); err != nil {
				return err
			}
			at.ports = append(at.ports, made)
			return nil
		}})
	}
	var removals []task
	for _, p := range at.ports {
		if !slices.ContainsFunc(fitting, func(fit port) bool { return fit.ID == p.ID }) {
			removals = append(removals, removal("port "+p.Name, func(ctx context.Context) error {
				at.forget(p.ID)
				return ports.Delete(ctx, s.n.clients.Neutron, p.ID).Err
			}))
		}
	}
	return append(deleting(removals...), creations...)
}

// forget notes that a port is gone, which sets its floating IP free.
func (at *machinePorts) forget(portID string) {
	at.ports = where(at.ports, func(p port) bool { return p.ID != portID })
	for i := range at.floating {
		if at.floating[i].PortID == portID {
			at.floating[i].PortID = ""
		}
	}
}

// allows reports whether the port has an address pair for just that address.
func (p port) allows(address netip.Addr) bool {
	return slices.ContainsFunc(p.Pairs, func(pair ports.AddressPair) bool {
		return strings.TrimSuffix(pair.IPAddress, "/32") == address.String()
	})
}

func (n *Network) announcesVIP(m cluster.Mark) bool {
	return !n.balanced() && m.Pool == api.ControlPlanePool
}

// securityWork puts the group and the VIP's address pair back on a machine's ports. What others added stays.
func (s *State) securityWork(m cluster.Mark, at *machinePorts) []task {
	var tasks []task
	vip := s.n.cluster.Network.KubeAPIVIP.String()
	for _, p := range at.ports {
		ungrouped := !slices.Contains(p.Groups, s.group.ID)
		unpaired := s.n.announcesVIP(m) && p.ID == at.port(0).ID && !p.allows(s.n.cluster.Network.KubeAPIVIP)
		var missing []string
		if ungrouped {
			missing = append(missing, "the security group")
		}
		if unpaired {
			missing = append(missing, "the address pair "+vip)
		}
		if len(missing) == 0 || p.Security.off {
			continue
		}
		tasks = append(tasks, task{text: fmt.Sprintf("add %s to port %s", strings.Join(missing, " and "), p.Name), do: func(ctx context.Context) error {
			var opts ports.UpdateOpts
			// Both lists are replaced whole, so the port must be as it was read.
			if p.Revision > 0 {
				opts.RevisionNumber = &p.Revision
			}
			if ungrouped {
				opts.SecurityGroups = new(append(slices.Clip(p.Groups), s.group.ID))
			}
			if unpaired {
				opts.AllowedAddressPairs = new(append(slices.Clip(p.Pairs), ports.AddressPair{IPAddress: vip}))
			}
			return ports.Update(ctx, s.n.clients.Neutron, p.ID, opts).Err
		}})
	}
	return tasks
}

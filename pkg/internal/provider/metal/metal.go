// Package metal serves the machines that pools list. They exist already, so all that it has is their Talos API.
package metal

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Provider implements provider.Provider and provider.Adopter.
type Provider struct {
	cluster *api.Cluster
	owner   cluster.Owner
	talos   *talos.Client
}

var (
	_ provider.Provider = (*Provider)(nil)
	_ provider.Adopter  = (*Provider)(nil)
)

// New does no I/O. Resolve works without a client.
func New(c *api.Cluster, owner cluster.Owner, client *talos.Client) *Provider {
	return &Provider{cluster: c, owner: owner, talos: client}
}

// Prepare implements provider.Provider. The machines share nothing.
func (p *Provider) Prepare(context.Context, []cluster.Resolved) error { return nil }

// Prune implements provider.Provider. Nothing is made for the machines.
func (p *Provider) Prune(context.Context, []cluster.Resolved) error { return nil }

// Stop implements provider.Provider by refusing.
func (p *Provider) Stop(context.Context, cluster.Ref) error {
	return hint.With(errors.New("a listed machine is never powered off, since nothing here could power it on again"), "use its power switch or its BMC")
}

// CutPower implements provider.Provider.
func (p *Provider) CutPower(ctx context.Context, m cluster.Ref) error { return p.Stop(ctx, m) }

// addressesOf returns all at which a listed machine may answer, its Node's first.
func (p *Provider) addressesOf(m *api.Machine) []netip.Addr {
	return union(cluster.LiveAddresses(p.cluster.Network.CIDR, m), m.Address)
}

func union(addresses []netip.Addr, more ...netip.Addr) []netip.Addr {
	for _, address := range more {
		if address.IsValid() && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// providerID holds the address of a configured machine and, if that is another, the one that a reset takes it back to.
// It is all that is left to find a machine by once it is off its list.
func providerID(addresses []netip.Addr) string { return provider.ListedScheme + join(addresses, ",") }

func addressesIn(providerID string) (addresses []netip.Addr) {
	for text := range strings.SplitSeq(strings.TrimPrefix(providerID, provider.ListedScheme), ",") {
		address, _ := netip.ParseAddr(text) // union passes over one that is invalid
		addresses = union(addresses, address)
	}
	return addresses
}

func join(addresses []netip.Addr, separator string) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return strings.Join(texts, separator)
}

// isOurs needs the mark, since the other nodes of an external cluster have the same certificate authority.
func (p *Provider) isOurs(s talos.Probe) bool {
	return s.Presence == talos.Configured && s.Name != "" && s.Mark.Identity == p.owner.Identity
}

// machineOf returns a configured machine. Home is where it waits in maintenance mode, if that is known.
func machineOf(s talos.Probe, home netip.Addr) cluster.Machine {
	disk, _ := s.Disk(s.SystemDisk)
	return cluster.Machine{
		Ref:  cluster.Ref{Name: s.Name, UUID: s.UUID, ProviderID: providerID(union(nil, s.Address, home))},
		Mark: s.Mark, Power: cluster.Running, Address: s.Address, Size: cluster.Size{Disk: api.GiB(disk.Bytes >> 30)}, Unfinished: !s.Joined,
	}
}

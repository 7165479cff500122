package talos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/netip"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A Discovery is what a machine in maintenance mode shows to anyone.
type Discovery struct {
	Probe
	// Uplink is the link that has the address, as it is set up now. It has no name if none has.
	Uplink api.Interface
}

// Discover reads a machine in maintenance mode. It has no credentials, and writes nothing.
func Discover(ctx context.Context, address netip.Addr) (Discovery, error) {
	trustsNobody := &Client{tls: &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}}
	d := Discovery{Probe: trustsNobody.Look(ctx, address)}
	if d.Presence == Silent {
		return d, hint.With(fmt.Errorf("no answer at %s (%s)", address, d.Problem), "boot it into Talos's maintenance mode, and check that you can reach its port 50000")
	}
	if d.Presence != Maintenance {
		return d, hint.With(fmt.Errorf("the machine at %s has a config already", address), "correct the address, or reset the machine with its cluster's talosconfig")
	}
	if err := inMaintenance(ctx, address, d.UUID, d.readUplink); err != nil {
		return d, fmt.Errorf("read the addresses of %s: %w", address, err)
	}
	return d, nil
}

// readUplink reads the specs, since a status does not say whether it comes from DHCP.
func (d *Discovery) readUplink(ctx context.Context, c *client.Client) error {
	addresses, err := safe.StateListAll[*network.AddressSpec](ctx, c.COSI)
	if err != nil {
		return err
	}
	for address := range addresses.All() {
		if a := address.TypedSpec(); a.Address.Addr() == d.Address {
			d.Uplink = api.Interface{Name: a.LinkName, DHCP: a.ConfigLayer == network.ConfigOperator}
			if !d.Uplink.DHCP {
				d.Uplink.Addresses = []api.LinkAddress{{Prefix: a.Address}}
			}
		}
	}
	if len(d.Uplink.Addresses) == 0 {
		return nil
	}
	routes, err := safe.StateListAll[*network.RouteSpec](ctx, c.COSI)
	for route := range routes.All() {
		r := route.TypedSpec()
		if r.OutLinkName != d.Uplink.Name || !r.Gateway.IsValid() || r.Table != nethelpers.TableMain || r.ConfigLayer == network.ConfigOperator {
			continue
		}
		destination := r.Destination
		if !destination.IsValid() {
			destination = netip.PrefixFrom(r.Gateway, 0).Masked()
		}
		d.Uplink.Routes = append(d.Uplink.Routes, api.Route{Network: destination, Gateway: r.Gateway})
	}
	return err
}

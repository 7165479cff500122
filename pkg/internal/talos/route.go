package talos

import (
	"cmp"
	"context"
	"net"
	"net/netip"

	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/client/dialer"
	"google.golang.org/grpc"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Through returns a client that reaches a machine with no public address by way of the control planes that have one.
func (c *Client) Through(controlPlanes func() []cluster.Machine) *Client {
	return &Client{identity: c.identity, tls: c.tls, controlPlanes: controlPlanes}
}

// A route is the way to one node.
type route struct {
	// entries maps the addresses of the machines that may take the call to where they are dialled. It is empty
	// for a node that is dialled at its own address.
	entries map[netip.Addr]netip.Addr
	// forwarded means that the entries are other machines.
	forwarded bool
}

func (n Node) route() route {
	if n.public.IsValid() {
		return route{entries: map[netip.Addr]netip.Addr{n.address: n.public}}
	}
	r := route{entries: map[netip.Addr]netip.Addr{}}
	for _, m := range n.client.controlPlanes() {
		if m.Public.IsValid() && m.Address.IsValid() && m.Power != cluster.Stopped {
			r.entries[m.Address], r.forwarded = m.Public, true
		}
	}
	return r
}

// connect names endpoints by their own addresses, which their certificates always hold.
func (n Node) connect(ctx context.Context) (context.Context, *client.Client, error) {
	r := n.route()
	if len(r.entries) == 0 || n.endpoint != "" {
		c, err := client.New(ctx, client.WithTLSConfig(n.client.tls), client.WithEndpoints(cmp.Or(n.endpoint, n.address.String())))
		return ctx, c, err
	}
	var endpoints []string
	for address := range r.entries {
		endpoints = append(endpoints, address.String())
	}
	if r.forwarded {
		ctx = client.WithNode(ctx, n.address.String())
	}
	c, err := client.New(ctx, client.WithTLSConfig(n.client.tls), client.WithEndpoints(endpoints...),
		client.WithGRPCDialOptions(grpc.WithContextDialer(r.dial)))
	return ctx, c, err
}

func (r route) dial(ctx context.Context, endpoint string) (net.Conn, error) {
	inner, err := netip.ParseAddrPort(endpoint)
	if err != nil {
		return nil, err
	}
	return dialer.DynamicProxyDialer(ctx, netip.AddrPortFrom(r.entries[inner.Addr()], inner.Port()).String())
}

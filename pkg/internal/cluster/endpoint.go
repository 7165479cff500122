package cluster

import (
	"net/netip"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// ProvisionalEndpoint is what a lone control plane boots with while DHCP has not told its address.
const ProvisionalEndpoint = "https://localhost:6443"

// Endpoint returns the URL of the Kubernetes API, given the addresses of the control planes.
func Endpoint(c *api.Cluster, controlPlanes []netip.Addr) string {
	switch {
	case c.Kubernetes.Endpoint != "":
		return c.Kubernetes.Endpoint
	case c.Network.KubeAPIVIP.IsValid():
		return APIServerURL(c.Network.KubeAPIVIP)
	case len(controlPlanes) > 0:
		return APIServerURL(controlPlanes[0])
	}
	return ProvisionalEndpoint
}

// APIServerURL returns the URL of the API server at an address.
func APIServerURL(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, 6443).String()
}

// Addresses returns those of the machines' addresses that are known.
func Addresses(machines []Machine) []netip.Addr {
	var addresses []netip.Addr
	for _, m := range machines {
		if m.Address.IsValid() {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// ControlPlanes returns the machines of the control plane.
func ControlPlanes(machines []Machine) []Machine {
	var found []Machine
	for _, m := range machines {
		if m.Mark.Pool == api.ControlPlanePool {
			found = append(found, m)
		}
	}
	return found
}

// EndpointOf is Endpoint for a cluster with those machines.
func EndpointOf(c *api.Cluster, machines []Machine) string {
	return Endpoint(c, Addresses(ControlPlanes(machines)))
}

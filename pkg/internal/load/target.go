package load

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
)

// Target returns the ways to the Kubernetes API from here: the endpoint, then each control plane.
func (d Directory) Target(machines []cluster.Machine, publicAPI netip.Addr) kube.Target {
	target := kube.Target{Owner: d.Owner(), CA: d.Identity.KubernetesCA(), Mint: d.Identity.KubernetesAdmin, Person: d.Identity.Person, Rotating: d.Rotating}
	_, target.EveryCA = d.Identity.EveryCA()
	add := func(server string, public netip.Addr) {
		if public.IsValid() {
			server = cluster.APIServerURL(public)
			target.Outer = append(target.Outer, server)
		}
		if !slices.Contains(target.Servers, server) {
			target.Servers = append(target.Servers, server)
		}
	}
	if stated := d.Cluster.Kubernetes.Endpoint; stated != "" {
		add(stated, netip.Addr{})
	} else if endpoint := cluster.EndpointOf(d.Cluster, machines); endpoint != cluster.ProvisionalEndpoint {
		public := publicAPI
		for _, m := range cluster.ControlPlanes(machines) {
			// A lone control plane is its own endpoint.
			if cluster.APIServerURL(m.Address) == endpoint {
				public = cmp.Or(public, m.Public)
			}
		}
		add(endpoint, public)
	}
	for _, m := range machines {
		target.UUIDs = append(target.UUIDs, m.UUID)
	}
	for _, m := range cluster.ControlPlanes(machines) {
		if m.Power == cluster.Running && m.Address.IsValid() {
			add(cluster.APIServerURL(m.Address), m.Public)
		}
	}
	d.addExternal(&target)
	return target
}

// addExternal adds the ways to an external control plane's API servers, and the UUIDs to know them by.
func (d Directory) addExternal(target *kube.Target) {
	target.Guest = d.Cluster.ControlPlane.External
	if !target.Guest {
		return
	}
	for _, host := range d.Cluster.ControlPlane.Endpoints {
		if server := "https://" + net.JoinHostPort(host, "6443"); !slices.Contains(target.Servers, server) {
			target.Servers, target.Outer = append(target.Servers, server), append(target.Outer, server)
		}
	}
	if live := d.External.Cluster; live != nil {
		target.UUIDs = slices.AppendSeq(target.UUIDs, maps.Values(live.UUIDs))
	}
}

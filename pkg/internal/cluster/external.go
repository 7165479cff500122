package cluster

import (
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// External is the state of a control plane that is someone else's.
type External struct {
	// Cluster is what it says, or else said last. It is nil if it has never answered.
	Cluster *api.ExternalCluster
	// Problem says why it does not answer, or is empty.
	Problem string
}

// Complete returns what a file wants, with what it leaves to an external control plane. The versions stay, as the workers' own.
func (e External) Complete(c *api.Cluster) *api.Cluster {
	if !c.ControlPlane.External || e.Cluster == nil {
		return c
	}
	completed, live := *c, e.Cluster
	k := &completed.Kubernetes
	k.Endpoint, k.DNSDomain = live.Endpoint, live.DNSDomain
	k.PodCIDR, k.ServiceCIDR = firstIPv4(live.PodCIDRs), firstIPv4(live.ServiceCIDRs)
	return &completed
}

func firstIPv4(prefixes []netip.Prefix) netip.Prefix {
	if i := slices.IndexFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is4() }); i >= 0 {
		return prefixes[i]
	}
	return netip.Prefix{}
}

package provider

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// The ports of the Kubernetes API and the Talos API.
const (
	APIPort   = 6443
	TalosPort = 50000
)

// An Opening is the traffic that a rule of a security group lets in. No protocol and no port admit any.
type Opening struct {
	Protocol string
	Port     int
	Source   netip.Prefix
}

func (o Opening) String() string {
	text := cmp.Or(o.Protocol, "all")
	if o.Port != 0 {
		text += fmt.Sprintf("/%d", o.Port)
	}
	return text + " from " + o.Source.String()
}

// Openings returns what the security group of a cluster's machines must let in, each once.
// Trusted are the further networks that its machines are plugged into.
func Openings(c *api.Cluster, trusted ...netip.Prefix) (all []Opening) {
	add := func(protocol string, port int, source netip.Prefix) {
		if o := (Opening{protocol, port, source.Masked()}); source.IsValid() && !slices.Contains(all, o) {
			all = append(all, o)
		}
	}
	// This covers the nodes, the pods' overlay between them, and a load balancer in the same network.
	for _, source := range slices.Concat([]netip.Prefix{c.Network.CIDR}, cluster.Outliers(c), trusted) {
		add("", 0, source)
	}
	anywhere := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	if len(c.Security) == 0 {
		// Both need a client certificate.
		add("tcp", APIPort, anywhere)
		add("tcp", TalosPort, anywhere)
		return all
	}
	add("icmp", 0, anywhere)
	for _, name := range slices.Sorted(maps.Keys(c.Security)) {
		rule := c.Security[name]
		for _, label := range slices.Sorted(maps.Keys(rule.Hosts)) {
			add(cmp.Or(rule.Protocol, "tcp"), rule.Port, rule.Hosts[label])
		}
	}
	return all
}

package plan_test

import (
	"net/netip"
	"testing"
)

func TestOnlyANewClusterIsRefusedForItsRanges(t *testing.T) {
	for _, tt := range []struct {
		world             *world
		machines, refusal string
	}{
		{unborn(1, 1), "10.244.7.0/24", "kubernetes.pod_cidr"},
		{unborn(1, 1), "10.100.0.0/16", "kubernetes.service_cidr"},
		{unborn(1, 1), "10.0.0.0/16", ""},
		{healthy(1, 1), "10.100.0.0/16", ""},
	} {
		c := tt.world.Cluster
		c.Network.CIDR = netip.MustParsePrefix(tt.machines)
		c.Kubernetes.PodCIDR, c.Kubernetes.ServiceCIDR = netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.96.0.0/12")
		p, _ := tt.world.plan()
		expect(t, "refusals", p.Refusals, tt.refusal)
	}
}

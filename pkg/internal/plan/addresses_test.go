package plan_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func hostAt(offset int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(offset)}) }

func TestAddresses(t *testing.T) {
	type pools = api.Workers
	pool := func(name string, count int) *api.Pool { return &api.Pool{Name: name, Count: count} }
	ranged := func(count, first, last int) pools {
		return pools{{Name: "a", Count: count, Addresses: api.AddressRange{First: hostAt(first), Last: hostAt(last)}}}
	}
	machine := func(pool string, number, offset int) []cluster.Machine {
		mark := cluster.Mark{Owner: cluster.Owner{Cluster: "x"}, Pool: pool, Number: number, Address: hostAt(offset)}
		return []cluster.Machine{{Ref: cluster.Ref{Name: mark.Name(), UUID: "u"}, Mark: mark, Power: cluster.Running, Unfinished: true}}
	}
	for _, tt := range []struct {
		name          string
		workers       pools
		ranges        bool
		vip           int
		pinned        map[string]int
		machines      []cluster.Machine
		want, refusal string
	}{
		{name: "blocks follow the file, empty pools included", workers: pools{pool("a", 1), pool("b", 0), pool("c", 2)}, want: "controlplane-01=11 a-01=61 c-01=161 c-02=162"},
		{name: "the snapshot pins them", workers: pools{pool("b", 1), pool("a", 1)}, pinned: map[string]int{"a": 0, "b": 1}, want: "controlplane-01=11 b-01=111 a-01=61"},
		{name: "so do the machines, against a stale snapshot", workers: pools{pool("b", 1), pool("a", 1)}, pinned: map[string]int{"a": 0, "b": 1},
			machines: machine("a", 1, 111), want: "controlplane-01=11 b-01=61 a-01=111"},
		{name: "a new pool takes the lowest free block", workers: pools{pool("b", 0), pool("c", 1)}, pinned: map[string]int{"a": 0, "b": 1}, want: "controlplane-01=11 c-01=61"},
		{name: "a removed pool holds its block while it has machines", workers: pools{pool("c", 1)}, machines: machine("a", 1, 61), want: "controlplane-01=11 c-01=111"},
		{name: "a block holds 49", workers: pools{pool("a", 50)}, refusal: "more nodes than fit"},
		{name: "the broadcast address is nobody's", workers: pools{pool("a", 45)}, pinned: map[string]int{"a": 3}, refusal: "more nodes than fit"},
		{name: "the virtual address stays out of a pinned block", workers: pools{pool("a", 0)}, pinned: map[string]int{"a": 2}, vip: 200, refusal: "address block of pool a"},
		{name: "a range goes by number", ranges: true, workers: ranged(2, 20, 21), want: "a-01=20 a-02=21"},
		{name: "a moved range renumbers nobody", ranges: true, workers: ranged(1, 30, 39), machines: machine("a", 1, 20), refusal: "renumbered from 192.0.2.20 to 192.0.2.30"},
		{name: "nor does leaving it out", ranges: true, workers: pools{pool("a", 1)}, machines: machine("a", 1, 20), refusal: "to DHCP"},
		{name: "a leaving machine's address is not free yet", ranges: true, workers: ranged(1, 20, 29), machines: machine("old", 1, 20), refusal: "which x-old-01 has"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			c := &api.Cluster{Name: "x", ControlPlane: pool(api.ControlPlanePool, 1), Workers: tt.workers}
			c.Network = api.Network{CIDR: netip.PrefixFrom(hostAt(0), 24), KubeAPIVIP: hostAt(max(5, tt.vip))}
			in := &plan.Input{
				Cluster: c, AddressBlocks: !tt.ranges, Snapshot: api.Snapshot{Blocks: tt.pinned},
				Observed: &cluster.Observed{Inventory: cluster.Inventory{Machines: tt.machines}},
				Supports: func(_, _ api.Version) error { return nil },
			}
			membership := plan.NewMembership(in)
			refusals := strings.Join(plan.Make(in, membership, plan.Findings{}).Refusals, "\n")
			if !strings.Contains(refusals, tt.refusal) || (refusals == "") != (tt.refusal == "") {
				t.Fatalf("refusals = %q, want %q", refusals, tt.refusal)
			}
			var got []string
			for _, node := range membership.Members() {
				if node.Address.IsValid() {
					got = append(got, fmt.Sprintf("%s=%d", strings.TrimPrefix(node.Name, "x-"), node.Address.As4()[3]))
				}
			}
			if tt.refusal == "" && strings.Join(got, " ") != tt.want {
				t.Errorf("addresses = %v, want %s", got, tt.want)
			}
		})
	}
}

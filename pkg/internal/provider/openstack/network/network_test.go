package network

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

var testOwner = cluster.Owner{Cluster: "net", Identity: "0123456789abcdef"}

// testCluster has the subnet PREFIX.0/24.
func testCluster(prefix string) *api.Cluster {
	return &api.Cluster{
		Network:      api.Network{CIDR: netip.MustParsePrefix(prefix + ".0/24"), KubeAPIVIP: netip.MustParseAddr(prefix + ".5")},
		OpenStack:    &api.OpenStack{API: api.OpenStackAPI{LoadBalancer: api.LoadBalancerVIP, FloatingIP: true}, NodeFloatingIPs: api.FloatingControlPlane},
		ControlPlane: &api.Pool{Name: api.ControlPlanePool},
		Workers:      api.Workers{{Name: "w"}},
	}
}

func office() map[string]api.SecurityRule {
	return map[string]api.SecurityRule{"kubernetes": {Port: 6443, Hosts: map[string]netip.Prefix{"office": netip.MustParsePrefix("192.0.2.9/24")}}}
}

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got  %v\nwant %s", got, want)
	}
}

func TestAllocationPools(t *testing.T) {
	for vip, want := range map[string]string{
		"127.1.0.2":   "[{127.1.0.3 127.1.0.254}]",
		"127.1.0.5":   "[{127.1.0.2 127.1.0.4} {127.1.0.6 127.1.0.254}]",
		"127.1.0.254": "[{127.1.0.2 127.1.0.253}]",
	} {
		c := testCluster("127.1.0")
		c.Network.KubeAPIVIP = netip.MustParseAddr(vip)
		expect(t, New(c, testOwner, Clients{}).allocationPools(), want)
	}
}

func TestMarks(t *testing.T) {
	n := New(nil, testOwner, Clients{})
	for description, want := range map[string]string{
		"kubectl-pools cluster=net identity=0123456789abcdef":                        "true ",
		"kubectl-pools cluster=net identity=0123456789abcdef machine=net-w-01 nic=1": "true net-w-01",
		"kubectl-pools cluster=net identity=fedcba9876543210 machine=net-w-01 nic=1": "false ",
		"kubectl-pools cluster=net2 identity=0123456789abcdef":                       "false ",
		"": "false ",
	} {
		expect(t, fmt.Sprintf("%v %s", n.owns(description), n.machineOf(description)), want)
	}
}

func TestRulesAreAddedBeforeOursAreRemoved(t *testing.T) {
	c := testCluster("127.1.0")
	s := &State{n: New(c, testOwner, Clients{})}
	expect(t, s.openings(), "[all from 127.1.0.0/24 tcp/6443 from 0.0.0.0/0 tcp/50000 from 0.0.0.0/0]")
	c.Security = office()
	s.group = groups.SecGroup{ID: "g", Rules: []rules.SecGroupRule{
		{Direction: "ingress", EtherType: "IPv4", Protocol: "tcp", PortRangeMin: 6443, PortRangeMax: 6443},
		{Direction: "ingress", EtherType: "IPv4", Protocol: "tcp", PortRangeMin: 80, PortRangeMax: 80, Description: "ingress"},
		{Direction: "ingress", EtherType: "IPv4", Protocol: "1"},
		{Direction: "egress", EtherType: "IPv4", RemoteIPPrefix: "127.1.0.0/24"},
	}}
	expect(t, texts(s.groupWork()), "[allow all from 127.1.0.0/24 allow tcp/6443 from 192.0.2.0/24 no longer allow tcp/6443 from 0.0.0.0/0]")
	expect(t, s.apiSources(), "[127.1.0.0/24 192.0.2.0/24]")
}

func TestARuleAddedByHandStays(t *testing.T) {
	s := &State{n: New(testCluster("127.1.0"), testOwner, Clients{})}
	port := func(number int, description string) rules.SecGroupRule {
		return rules.SecGroupRule{Direction: "ingress", EtherType: "IPv4", Protocol: "tcp", PortRangeMin: number, PortRangeMax: number, Description: description}
	}
	s.group = groups.SecGroup{ID: "g", Rules: []rules.SecGroupRule{port(6443, s.n.mark()), port(50000, s.n.mark()), port(80, s.n.mark()), port(443, "")}}
	expect(t, texts(s.groupWork()), "[allow all from 127.1.0.0/24 no longer allow tcp/80 from 0.0.0.0/0]")
}

func TestNetworkNames(t *testing.T) {
	s := &State{networks: []neutronNetwork{{ID: "1", Name: "a"}, {ID: "2", Name: "a"}, {ID: "3", Name: "b"}}}
	for name, want := range map[string]string{
		"2": "2 <nil>",
		"b": "3 <nil>",
		"a": ` 2 networks are named "a"; give the id of one (1, 2)`,
		"c": ` the project sees no network "c"; name one that it does (a, b)`,
	} {
		found, err := s.lookUp(name)
		expect(t, fmt.Sprintf("%s %v", found.ID, err), want)
	}
}

func TestASubnetWithoutNameServersIsWarnedOf(t *testing.T) {
	for name, edit := range map[string]func(*State){
		"":             func(*State) {},
		"name servers": func(s *State) { s.n.cluster.Network.DNS = []netip.Addr{netip.MustParseAddr("127.0.0.53")} },
		"not ours":     func(s *State) { s.n.cluster.OpenStack.Network = "theirs" },
		"made already": func(s *State) { s.subnet.ID = "1" },
	} {
		s := &State{n: New(testCluster("127.1.0"), testOwner, Clients{})}
		edit(s)
		if warned := len(s.Warnings()) > 0; warned != (name == "") {
			t.Errorf("case %q: the warnings are %q", name, s.Warnings())
		}
	}
}

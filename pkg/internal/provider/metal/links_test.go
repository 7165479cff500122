package metal

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func twoNICs() []talos.NIC {
	return []talos.NIC{
		{Name: "eno1", Driver: "igc", BusPath: "0000:01:00.0", MAC: net.HardwareAddr{0, 0, 0x5e, 0, 0x53, 1}},
		{Name: "eno2", Driver: "igc", BusPath: "0000:02:00.0"},
	}
}

func TestLinkRefusals(t *testing.T) {
	first, second := api.LinkSelector{MAC: "00:00:5e:*"}, api.LinkSelector{Driver: "igc", BusPath: "0000:02:00.0"}
	bond := func(name, member string) []api.Interface {
		return []api.Interface{{Name: name, Bond: &api.Bond{Links: []string{member}, Selectors: []api.LinkSelector{second}}, VLANs: []api.VLAN{{ID: 2}}}}
	}
	for name, tt := range map[string]struct {
		links []api.Interface
		want  string
	}{
		"two selectors":  {[]api.Interface{{Selector: &first}, {Name: "lan", Selector: &second}}, ""},
		"a bond":         {bond("bond1", "eno1"), ""},
		"no match":       {[]api.Interface{{Selector: &api.LinkSelector{Driver: "e1000"}}}, `it has: eno1 {mac: "00:00:5e:00:53:01", bus_path: "0000:01:00.0", driver: "igc"}`},
		"two matches":    {[]api.Interface{{Selector: &api.LinkSelector{Driver: "igc"}}}, "2 links match"},
		"another's name": {[]api.Interface{{Name: "eno2", Selector: &first}}, "eno2 is the name of another link"},
		"one link twice": {bond("bond0", "eno2"), "are both its link eno2"},
		"no such member": {bond("bond0", "eno3"), "no interface eno3"},
		"a bond's name":  {bond("eno1", "eno1"), "cannot be a bond"},
	} {
		_, _, refusals := resolveScene(func(s *scene) {
			s.Interfaces, s.shows.NICs, s.shows.Links = tt.links, twoNICs(), []string{"eno1", "eno2"}
		})
		if tt.want == "" && len(refusals) > 0 || tt.want != "" && (len(refusals) != 1 || !strings.Contains(refusals[0].Reason, tt.want)) {
			t.Errorf("%s: refusals are %v; want %q", name, refusals, tt.want)
		}
	}
}

func TestEditsThatWouldCutAMachineOff(t *testing.T) {
	first, second := &api.LinkSelector{MAC: "00:00:5e:*"}, &api.LinkSelector{BusPath: "0000:02:00.0"}
	own := []api.LinkAddress{{Prefix: netip.MustParsePrefix("192.0.2.12/24")}}
	for name, tt := range map[string]struct {
		links       []api.Interface
		patch, want string
	}{
		"no interfaces":      {},
		"respelt":            {links: []api.Interface{{Selector: first, DHCP: true}}},
		"a further link":     {links: []api.Interface{{Name: "eno2", DHCP: true}, {Name: "eno1", Addresses: own}}},
		"into a bond":        {links: []api.Interface{{Name: "bond0", Bond: &api.Bond{Links: []string{"eno2", "eno1"}}, Addresses: own}}},
		"another link":       {links: []api.Interface{{Selector: second, DHCP: true}}, want: "could cut it off"},
		"a moved address":    {links: []api.Interface{{Name: "eno1", DHCP: true}, {Name: "eno2", Addresses: own}}, want: "to eno2 could"},
		"into a VLAN":        {links: []api.Interface{{Name: "eno1", VLANs: []api.VLAN{{ID: 20, Addresses: own}}}}, want: "to eno1.20 could"},
		"a dropped selector": {links: []api.Interface{{Name: "lan", DHCP: true}}, want: "lan would be gone"},
		"a patch's alias":    {links: []api.Interface{{Name: "lan", DHCP: true}}, patch: "kind: LinkAliasConfig"},
	} {
		_, _, refusals := resolveScene(func(s *scene) {
			s.install("b", "gpu")
			s.Interfaces, s.ConfigPatches = tt.links, []api.Patch{{Text: tt.patch}}
			s.shows.NICs, s.shows.Links, s.shows.MadeLinks, s.shows.Carrier = twoNICs(), []string{"eno1", "eno2", "lan"}, []string{"lan"}, "eno1"
		})
		if tt.want == "" && len(refusals) > 0 || tt.want != "" && (len(refusals) != 1 || !strings.Contains(refusals[0].Reason, tt.want)) {
			t.Errorf("%s: refusals are %v; want %q", name, refusals, tt.want)
		}
	}
}

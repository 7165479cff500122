package metal

import (
	"net"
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

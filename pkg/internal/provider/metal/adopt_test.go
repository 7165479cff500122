package metal

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func TestWhatCanBeAdopted(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*talos.Probe)
		want   string
	}{
		"an unmarked node": {func(*talos.Probe) {}, ""},
		"no UUID":          {func(s *talos.Probe) { s.UUID = "" }, "no SMBIOS UUID"},
		"a UUID of zeros":  {func(s *talos.Probe) { s.UUID = noUUID }, "no SMBIOS UUID"},
		"a UUID from META": {func(s *talos.Probe) { s.UUIDOverride = true }, "META key 0x0f"},
		"Talos elsewhere":  {func(s *talos.Probe) { s.SystemDisk = "/dev/sdb" }, "Talos is installed on /dev/sdb"},
		"not installed":    {func(s *talos.Probe) { s.Presence = talos.Maintenance }, "nothing to take over"},
		"another's mark":   {func(s *talos.Probe) { s.Name, s.Mark.Cluster = "a", "other" }, "belongs to another cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			listed := api.Machine{Name: "a", Address: netip.MustParseAddr("192.0.2.11"), InstallDisk: "/dev/sda"}
			s := talos.Probe{Address: listed.Address, Presence: talos.Configured, UUID: "a-uuid", SystemDisk: "/dev/sda", Disks: []talos.Disk{{Path: "/dev/sda", Bytes: 240e9}}}
			tt.change(&s)
			p := New(&api.Cluster{ControlPlane: &api.Pool{}}, owner, nil)
			m, err := p.adoptee(cluster.Spec{Name: "a", Pool: &api.Pool{Name: "gpu"}, Listed: &listed}, probes{s})
			if tt.want == "" && (err != nil || m.UUID != s.UUID) || tt.want != "" && (err == nil || !strings.Contains(err.Error(), tt.want)) {
				t.Errorf("got %+v and %v, want %q", m.Ref, err, tt.want)
			}
		})
	}
}

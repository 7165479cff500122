package metal

import (
	"flag"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestEntries(t *testing.T) {
	stick := talos.Disk{Path: "/dev/sdc", Model: "Stick\nname: x", Bytes: 32e9, Transport: "usb", Symlinks: []string{"/dev/disk/by-id/usb-Stick"}}
	var entries []string
	for i, change := range []func(*talos.Discovery){
		func(*talos.Discovery) {},
		func(d *talos.Discovery) {
			d.SystemDisk, d.Disks[1].Serial = "/dev/sdb", d.Disks[0].Serial
			d.Uplink = api.Interface{
				Name: "eno2", Addresses: []api.LinkAddress{{Prefix: netip.PrefixFrom(d.Address, 24)}},
				Routes: []api.Route{{Network: netip.MustParsePrefix("0.0.0.0/0"), Gateway: netip.MustParseAddr("192.0.2.1")}},
			}
		},
		func(d *talos.Discovery) { d.Disks, d.Uplink.Name = []talos.Disk{stick}, "bond0" },
	} {
		d := talos.Discovery{
			Probe:  talos.Probe{Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)}), Disks: append(threeDisks(), stick), NICs: twoNICs()},
			Uplink: api.Interface{Name: "eno1", DHCP: true},
		}
		change(&d)
		entries = append(entries, entry(d)+"\n")
	}
	const golden = "testdata/entries.golden"
	got := strings.Join(entries, "")
	if *update {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(golden); err != nil || got != string(want) {
		t.Errorf("%s differs (%v):\n%s", golden, err, got)
	}

	const head = "name: prod\ntalos: {version: v1.12.6}\nkubernetes: {version: v1.34.3}\nnetwork: {cidr: 192.0.2.0/24, kubeapi_vip: 192.0.2.5}\ncontrolplane:\n  machines:\n    "
	for i, entry := range entries {
		if _, err := config.Parse([]byte(head+strings.ReplaceAll(entry, "\n", "\n    ")), nil); (err != nil) != strings.Contains(entry, config.Placeholder) {
			t.Errorf("entry %d, pasted: %v", i, err)
		}
	}
}

func TestNoDiskWithDataIsProposed(t *testing.T) {
	s := talos.Probe{Disks: threeDisks(), Contents: map[string]string{"/dev/sda": "partitions"}}
	if lines := diskLines(s); !strings.Contains(lines[0], "/dev/nvme0n1") || !strings.HasSuffix(lines[1], "holds partitions") {
		t.Errorf("with data on the smallest: %q", lines)
	}
	s.Contents["/dev/nvme0n1"], s.Contents["/dev/sdb"] = "bluestore", "zfs"
	if lines := diskLines(s); !strings.HasSuffix(lines[0], config.Placeholder) {
		t.Errorf("with data on all: %q", lines)
	}
}

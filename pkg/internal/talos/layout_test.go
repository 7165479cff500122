package talos

import (
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func layoutWith(t *testing.T, encrypted bool, system api.GiB, user ...api.UserDisk) Layout {
	t.Helper()
	f := listedFixture("gpu", "192.0.2.11")
	f.Cluster.Talos.DiskEncryption, f.node.Pool.SystemDiskSize, f.node.Pool.UserDisks = encrypted, system, user
	layout, err := LayoutOf(f.text(t))
	check(t, err)
	return layout
}

// nodeWith has a disk of 200 GiB. A size of 0 is the rest.
func nodeWith(content string, volumes ...api.UserDisk) Probe {
	const mib, bytes = 1 << 20, 200 << 30
	s := Probe{Presence: Configured, SystemDisk: "/dev/sda", Disks: []Disk{{Path: "/dev/sda", Bytes: bytes}}}
	end := uint64(mib)
	add := func(label, content string, size uint64) {
		if size == 0 {
			size = bytes - mib - end
		}
		s.Partitions, end = append(s.Partitions, Partition{Label: label, Content: content, Offset: end, Bytes: size}), end+size
	}
	add("EFI", "vfat", 2101*mib)
	add("META", "", mib)
	add("STATE", content, 100*mib)
	for _, v := range volumes {
		add(v.Name, content, uint64(v.Size)<<30)
	}
	return s
}

func TestObstacles(t *testing.T) {
	disk := func(name string, size api.GiB) api.UserDisk { return api.UserDisk{Name: name, Size: size} }
	cache, rest := disk("cache", 10), disk("rest", 0)
	bare := nodeWith("xfs", disk("EPHEMERAL", 40))
	roomy := nodeWith("xfs", disk("EPHEMERAL", 40), disk("u-cache", 10))
	full := nodeWith("xfs", disk("EPHEMERAL", 40), disk("u-cache", 10), disk("u-rest", 0))
	encrypted := nodeWith("luks", disk("EPHEMERAL", 40), disk("u-cache", 10))
	halfReset := bare
	halfReset.Presence = Maintenance
	for name, tt := range map[string]struct {
		have         Probe
		want         Layout
		drop, reason string
	}{
		"an empty disk":              {Probe{Presence: Maintenance}, layoutWith(t, true, 40, cache), "", ""},
		"no change":                  {full, layoutWith(t, false, 40, cache, rest), "", ""},
		"no change, encrypted":       {encrypted, layoutWith(t, true, 40, cache), "", ""},
		"any change without volumes": {bare, layoutWith(t, true, 80, cache, rest), "", ""},
		"a smaller system":           {full, layoutWith(t, false, 20, cache, rest), "", ""},
		"a larger system with room":  {roomy, layoutWith(t, false, 80, cache), "", ""},
		"a larger system":            {full, layoutWith(t, false, 80, cache, rest), "u-cache u-rest", "EPHEMERAL would have 40 GiB, not 80"},
		"the whole disk":             {roomy, layoutWith(t, false, 0), "u-cache", "EPHEMERAL would have"},
		"a volume more":              {roomy, layoutWith(t, false, 40, cache, rest), "", ""},
		"a volume more without room": {full, layoutWith(t, false, 40, cache, disk("new", 5), rest), "u-cache u-rest", "no room for u-new"},
		"a volume less":              {full, layoutWith(t, false, 40, rest), "", ""},
		"a renamed volume":           {full, layoutWith(t, false, 40, cache, disk("other", 0)), "u-rest", "no room for u-other"},
		"a larger volume":            {roomy, layoutWith(t, false, 40, disk("cache", 20)), "u-cache", "u-cache would have 10 GiB, not 20"},
		"a smaller volume":           {full, layoutWith(t, false, 40, disk("cache", 5), rest), "u-cache", "u-cache would have 10 GiB, not 5"},
		"a volume that grows":        {roomy, layoutWith(t, false, 40, disk("cache", 0)), "", ""},
		"encryption on":              {roomy, layoutWith(t, true, 40, cache), "u-cache", "u-cache holds xfs, not luks"},
		"encryption off":             {encrypted, layoutWith(t, false, 40, cache), "u-cache", "u-cache holds luks, not xfs"},
		"an EPHEMERAL that was left": {halfReset, layoutWith(t, false, 20), "EPHEMERAL", "EPHEMERAL would have 40 GiB, not 20"},
	} {
		t.Run(name, func(t *testing.T) {
			drop, reasons := tt.want.Obstacles(tt.have)
			var labels []string
			for _, p := range drop {
				labels = append(labels, p.Label)
			}
			expectEqual(t, strings.Join(labels, " "), tt.drop)
			if got := strings.Join(reasons, "; "); !strings.Contains(got, tt.reason) || tt.reason == "" && got != "" {
				t.Errorf("the reasons are %q, want %q", got, tt.reason)
			}
		})
	}
}

func TestEncryptionNeedsAVariedUUID(t *testing.T) {
	encrypted, plain := layoutWith(t, true, 0), layoutWith(t, false, 0)
	for uuid, want := range map[string]bool{
		"00000000-0000-0000-0000-ac1f6b123456": true,
		"03000200-0400-0500-0006-000700080009": true,
		"00000000-0000-0000-0001-ac1f6b123456": true,
		"00000000-0000-0000-0011-ac1f6b123456": false,
		"4c4c4544-0042-3510-8054-b7c04f4e3732": false,
	} {
		expectEqual(t, []bool{encrypted.RejectsUUID(uuid), plain.RejectsUUID(uuid)}, []bool{want, false})
	}
}

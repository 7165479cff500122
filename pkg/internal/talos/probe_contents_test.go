package talos

import (
	"maps"
	"slices"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/resources/block"
)

func TestContents(t *testing.T) {
	s := Probe{Contents: map[string]string{}}
	for _, v := range []block.DiscoveredVolumeSpec{
		{DevPath: "/dev/sda"}, {DevPath: "/dev/sdb", Name: "gpt"}, {DevPath: "/dev/sdc", Name: "zfs"}, {DevPath: "/dev/sdd1", ParentDevPath: "/dev/sdd"},
	} {
		s.noteContent(&v)
	}
	if !maps.Equal(s.Contents, map[string]string{"/dev/sdc": "zfs", "/dev/sdd": "partitions"}) {
		t.Errorf("got %v", s.Contents)
	}
}

func TestMadeLinks(t *testing.T) {
	leaves, err := flatten([]byte("apiVersion: v1alpha1\nkind: BondConfig\nname: bond0\nbondMode: broadcast\n---\napiVersion: v1alpha1\nkind: LinkConfig\nname: eno1\n"))
	if got := madeLinksIn(leaves); err != nil || !slices.Contains(got, "bond0") || slices.Contains(got, "eno1") {
		t.Errorf("got %q, %v", got, err)
	}
}

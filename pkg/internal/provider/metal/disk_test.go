package metal

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func threeDisks() []talos.Disk {
	return []talos.Disk{
		{Path: "/dev/sda", Model: "Fast 240", Serial: "S1", Bytes: 240e9, Transport: "sata"},
		{Path: "/dev/sdb", Model: "Slow", WWID: "naa.2", Bytes: 2e12, Transport: "sata", Rotational: true},
		{Path: "/dev/nvme0n1", Model: "Fast 960", BusPath: "/pci/3", Bytes: 960e9, Transport: "nvme"},
	}
}

func swapLetters(s *talos.Probe) { s.Disks[0].Path, s.Disks[1].Path = s.Disks[1].Path, s.Disks[0].Path }

func TestDiskSelectors(t *testing.T) {
	type selector = api.DiskSelector
	running := func(s *scene) {
		s.install("b", "gpu")
		s.shows.InstallDisk, s.shows.InstallDiskSelector = "", selector{Serial: "S1"}
	}
	for name, tt := range map[string]struct {
		selector         selector
		change           func(*scene)
		summary, refusal string
	}{
		"serial":            {selector: selector{Serial: "S1"}, summary: "erasing /dev/sda (240 GB, Fast 240, serial S1)"},
		"wwid":              {selector: selector{WWID: "naa.*"}, summary: "erasing /dev/sdb (2000 GB, Slow, wwid naa.2)"},
		"bus":               {selector: selector{BusPath: "/pci/3"}, summary: "erasing /dev/nvme0n1"},
		"type":              {selector: selector{Type: "hdd"}, summary: "erasing /dev/sdb"},
		"two keys":          {selector: selector{Model: "Fast*", Size: "> 500GB"}, summary: "erasing /dev/nvme0n1"},
		"none":              {selector: selector{Size: "250GB"}, refusal: `no disk matches install_disk {size: "250GB"}; choose one that it has: /dev/sda`},
		"several":           {selector: selector{Type: "ssd"}, refusal: "2 disks match"},
		"a card reader":     {selector{Size: "< 500GB"}, func(s *scene) { s.shows.EmptyDrives = []talos.Disk{{Path: "/dev/sdc", Transport: "usb"}} }, "", "2 disks match"},
		"reset, and a twin": {selector{Type: "ssd"}, func(s *scene) { s.reset("/dev/nvme0n1") }, "that is on /dev/nvme0n1", ""},
		"Talos elsewhere":   {selector{Serial: "S1"}, func(s *scene) { s.reset("/dev/sdb") }, "", "Talos is installed on /dev/sdb"},
		"moved letters":     {selector{Serial: "S1"}, func(s *scene) { running(s); swapLetters(s.shows); s.shows.SystemDisk = "/dev/sdb" }, "", ""},
		"respelt":           {selector{Model: "Fast*"}, running, "", ""},
		"edited":            {selector{Type: "hdd"}, running, "", "take it off the list"},
	} {
		t.Run(name, func(t *testing.T) {
			_, r, refusals := resolveScene(func(s *scene) {
				s.InstallDisk, s.InstallDiskSelector, s.shows.Disks = "", &tt.selector, threeDisks()
				if tt.change != nil {
					tt.change(s)
				}
			})
			if (tt.refusal == "") != (len(refusals) == 0) || tt.refusal != "" && !strings.Contains(refusals[0].Reason, tt.refusal) {
				t.Errorf("refusals are %v; want %q", refusals, tt.refusal)
			}
			if !strings.Contains(r.Summary, tt.summary) || len(r.Changes) > 0 {
				t.Errorf("the plan says %q, with the changes %v", r.Summary, r.Changes)
			}
		})
	}
}

func TestOnlyThePlannedDiskIsErased(t *testing.T) {
	byModel, byPath := &api.Machine{InstallDiskSelector: &api.DiskSelector{Model: "Fast 240"}}, &api.Machine{InstallDisk: "/dev/sda"}
	exchange := func(s *talos.Probe) { s.Disks[0].Serial = "S2" }
	for name, tt := range map[string]struct {
		machine *api.Machine
		change  func(*talos.Probe)
		want    bool
	}{
		"moved letters":          {byModel, swapLetters, true},
		"moved letters, by path": {byPath, swapLetters, false},
		"exchanged":              {byModel, exchange, false},
		"exchanged, by path":     {byPath, exchange, false},
		"a second match":         {byModel, func(s *talos.Probe) { s.Disks = slices.Concat(s.Disks, s.Disks[:1]) }, false},
		"installed meanwhile":    {byModel, func(s *talos.Probe) { s.SystemDisk = "/dev/sda" }, false},
	} {
		now := talos.Probe{Disks: threeDisks()}
		tt.change(&now)
		if got := (target{seen: talos.Probe{Disks: threeDisks()}}).hasPlannedDisk(tt.machine, now); got != tt.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

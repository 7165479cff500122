package metal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// installDisk returns the disk that install_disk stands for, or why there is none.
func installDisk(m *api.Machine, s talos.Probe) (_ talos.Disk, fault string) {
	if m.InstallDiskSelector == nil {
		disk, found := s.Disk(m.InstallDisk)
		if !found {
			fault = fmt.Sprintf("it has no disk %s to install on; set install_disk to one that it has: %s", m.InstallDisk, list(s.Disks, describe))
		}
		return disk, fault
	}
	matches, err := s.Select(m.InstallDiskSelector)
	// Talos installs nothing beside itself, so further matches are in no danger.
	if i := slices.IndexFunc(matches, func(d talos.Disk) bool { return d.Path == s.SystemDisk }); i >= 0 {
		return matches[i], ""
	}
	switch {
	case err != nil:
		return talos.Disk{}, err.Error()
	case len(matches) > 1:
		return talos.Disk{}, fmt.Sprintf("%d disks match install_disk %s; narrow it to one of them: %s", len(matches), spell(*m.InstallDiskSelector), list(matches, identify))
	case len(matches) == 0 || matches[0].Bytes == 0:
		return talos.Disk{}, fmt.Sprintf("no disk matches install_disk %s; choose one that it has: %s", spell(*m.InstallDiskSelector), list(s.Disks, identify))
	}
	return matches[0], ""
}

// hasPlannedDisk reports whether the disk is the one that the plan named, and holds the Talos that the plan said.
func (t target) hasPlannedDisk(m *api.Machine, s talos.Probe) bool {
	planned, _ := installDisk(m, t.seen)
	now, fault := installDisk(m, s)
	empty := s.SystemDisk == ""
	return fault == "" && now.Is(planned) && empty == (t.seen.SystemDisk == "") && (empty || s.Version == t.seen.Version)
}

// wantedDisk names the install disk without a look at the machine.
func wantedDisk(m *api.Machine) string {
	if m.InstallDiskSelector == nil {
		return m.InstallDisk
	}
	return "the disk " + spell(*m.InstallDiskSelector)
}

func spell(s api.DiskSelector) string {
	return mapping("serial", s.Serial, "wwid", s.WWID, "model", s.Model, "bus_path", s.BusPath, "size", s.Size, "type", s.Type)
}

// mapping writes keys and their values as YAML, without the empty ones.
func mapping(pairs ...string) string {
	var entries []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			entries = append(entries, fmt.Sprintf("%s: %q", pair[0], pair[1]))
		}
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func describe(d talos.Disk) string {
	return fmt.Sprintf("%s (%s)", d.Path, strings.TrimSuffix(fmt.Sprintf("%d GB, %s", d.Bytes/1e9, d.Model), ", "))
}

// identify adds what tells a disk from another of its model.
func identify(d talos.Disk) string {
	for _, id := range [][2]string{{"serial", d.Serial}, {"wwid", d.WWID}, {"bus_path", d.BusPath}} {
		if id[1] != "" {
			return fmt.Sprintf("%s, %s %s)", strings.TrimSuffix(describe(d), ")"), id[0], id[1])
		}
	}
	return describe(d)
}

func list[T any](all []T, name func(T) string) string {
	names := make([]string, len(all))
	for i, item := range all {
		names[i] = name(item)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

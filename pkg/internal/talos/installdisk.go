package talos

import (
	"fmt"
	"slices"

	blockpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/block"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// diskSelector returns a selector as machine.install has it, or nil for none.
func diskSelector(s *api.DiskSelector) (*v1alpha1.InstallDiskSelector, error) {
	if s == nil {
		return nil, nil
	}
	selector := &v1alpha1.InstallDiskSelector{Serial: s.Serial, WWID: s.WWID, Model: s.Model, BusPath: s.BusPath, Type: v1alpha1.InstallDiskType(s.Type)}
	if s.Size != "" {
		// Machinery makes a comparison only from YAML.
		if err := yaml.Unmarshal(fmt.Appendf(nil, "%q", s.Size), &selector.Size); err != nil {
			return nil, fmt.Errorf("install_disk.size: %w", err)
		}
	}
	return selector, nil
}

// diskSelectorIn returns the selector in the leaves of a config, or the zero value.
func diskSelectorIn(leaves map[string]any) api.DiskSelector {
	text := func(key string) string {
		value, _ := leaves["machine.install.diskSelector."+key].(string)
		return value
	}
	return api.DiskSelector{Serial: text("serial"), WWID: text("wwid"), Model: text("model"), BusPath: text("busPath"), Size: text("size"), Type: text("type")}
}

// Select returns the disks that match, by Talos's own rules. Talos would install on the first.
func (s Probe) Select(wanted *api.DiskSelector) (matches []Disk, _ error) {
	selector, err := diskSelector(wanted)
	if err != nil {
		return nil, err
	}
	expression, err := (&v1alpha1.InstallConfig{InstallDiskSelector: selector}).DiskMatchExpression()
	if err != nil {
		return nil, err
	}
	for _, d := range slices.Concat(s.Disks, s.EmptyDrives) {
		spec := &blockpb.DiskSpec{Size: d.Bytes, Model: d.Model, Serial: d.Serial, Wwid: d.WWID, BusPath: d.BusPath, Transport: d.Transport, Rotational: d.Rotational}
		fits, err := expression.EvalBool(celenv.DiskLocator(), map[string]any{"disk": spec, "system_disk": false})
		if err != nil {
			return nil, err
		}
		if fits {
			matches = append(matches, d)
		}
	}
	return matches, nil
}

// Is reports whether two sightings are of one disk. Its path may change with any boot.
func (d Disk) Is(other Disk) bool {
	unique := d.Serial != "" || d.WWID != ""
	return d.Model == other.Model && d.Bytes == other.Bytes && d.Serial == other.Serial && d.WWID == other.WWID && (unique || d.BusPath == other.BusPath)
}

package metal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// FitVolumes checks a machine that is to be installed against the volumes of its config, which Resolve does not have.
// If mayDelete agrees, Ensure deletes the old volumes that are in the way, and loss names them.
func FitVolumes(m *cluster.Resolved, machineConfig []byte, mayDelete func(uuid string) bool) (loss string, err error) {
	t, planned := m.Detail.(target)
	if !planned {
		return "", nil
	}
	layout, err := talos.LayoutOf(machineConfig)
	if err != nil {
		return "", err
	}
	if layout.RejectsUUID(t.seen.UUID) {
		return "", fmt.Errorf("Talos derives no encryption key from its UUID %s, which is mostly one digit; "+ //nolint:staticcheck // a name
			"set a random UUID in its firmware, or do without talos.disk_encryption", t.seen.UUID)
	}
	drop, reasons := layout.Obstacles(t.seen)
	if len(drop) == 0 {
		return "", nil
	}
	var labels []string
	for _, p := range drop {
		labels = append(labels, p.Label)
	}
	loss = strings.Join(labels, ", ")
	if !mayDelete(t.seen.UUID) {
		return "", fmt.Errorf("with the volumes that %s keeps, %s; configure them as they were, or add --delete-local-data to lose the data on %s",
			t.seen.SystemDisk, strings.Join(reasons, ", and "), loss)
	}
	t.drop = drop
	m.Detail = t
	return loss, nil
}

// inTheWay returns the volumes to delete before the machine gets its config, and whether the plan has named them all.
func (t target) inTheWay(layout talos.Layout, s talos.Sighting) ([]talos.Partition, bool) {
	drop, _ := layout.Obstacles(s)
	return drop, !slices.ContainsFunc(drop, func(p talos.Partition) bool {
		// The name of its device may change with a boot.
		return !slices.ContainsFunc(t.drop, func(named talos.Partition) bool { named.Device = p.Device; return named == p })
	})
}

package talos

import (
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// A Loss is data that a client erases.
type Loss struct {
	// Machine is the name at the provider, and Node that in Kubernetes.
	Machine, Node string
	Data          []string
}

var _ guest.DataKeeper = (*machine)(nil)

func (m *machine) LoseDisk(name string) {
	m.reportLoss(func() []string { return []string{"data disk " + name} })
}

// reportLoss calls data with the lock. A machine that never ran a kubelet has nobody's data.
func (m *machine) reportLoss(data func() []string) {
	var loss Loss
	m.w.locked(func() { loss = Loss{m.name, m.nodeName, data()} })
	if loss.Node != "" && len(loss.Data) > 0 && m.w.opts.Erasing != nil {
		m.w.opts.Erasing(loss)
	}
}

func everyPartition(*gpt, *partition) bool { return true }

// userVolumes needs the lock, as does localVolumes.
func (m *machine) userVolumes(erased func(*gpt, *partition) bool) (data []string) {
	for _, t := range m.tables {
		for _, p := range t.partitions {
			if name, users := strings.CutPrefix(p.label, constants.UserVolumePrefix); users && p.content != "" && erased(t, p) {
				data = append(data, "user volume "+name)
			}
		}
	}
	return data
}

func (m *machine) localVolumes() (data []string) {
	if m.cluster != nil {
		for _, name := range m.cluster.watch.LocalVolumes(m.nodeName) {
			data = append(data, "PersistentVolume "+name)
		}
	}
	return data
}

//go:build linux

package bench

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// BenchmarkContention makes fifty VMs at once on one shared storage, whose lock times out under load.
func BenchmarkContention(b *testing.B) {
	const added = 50
	for b.Loop() {
		lab := labtest.Start(b)
		// The new pool has an image of its own, so that its download is part of the run.
		shell(b, lab, `
			sed -i -e 's/storage: local.*/storage: shared/' -e 's|^  gpu:|&\n    extensions: [siderolabs/iscsi-tools]|' cluster.yaml
			kubectl pools apply`)
		lab.Fault("contention")
		before := lab.Inspect().Requests.Writes
		took := pools(b, lab, "scale", "gpu=50")
		expectRunning(b, lab, firstMachines+added)

		seen := lab.Inspect()
		if len(seen.Downloads) != 2 {
			b.Errorf("the downloads are %v, want two images", seen.Downloads)
		}
		most := 0
		for _, count := range seen.Downloads {
			most = max(most, count)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.wall.Seconds(), "s/add-50")
		b.ReportMetric(float64(seen.Requests.Writes-before)/added, "writes/VM")
		reportGoal(b, float64(most), 1, "downloads/image")
	}
}

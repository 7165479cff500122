//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// BenchmarkMetalInstall shows that listed machines install side by side: ten take little longer than one.
func BenchmarkMetalInstall(b *testing.B) {
	var one, ten time.Duration
	for b.Loop() {
		// Only a new lab has empty disks.
		lab := labtest.Start(b, "--provider", "metal", "--metal", "10", "--boot-time", "10s")
		pools(b, lab, "apply", "--yes")
		path := filepath.Join(lab.Dir, "repo", "cluster.yaml")
		install := func(from, to int) time.Duration {
			text, err := os.ReadFile(path)
			for i := from; i < to; i++ {
				text = fmt.Appendf(text, "      - {name: spare-%d, address: %s, install_disk: /dev/sda}\n", i, lab.Spares()[i])
			}
			if err != nil || os.WriteFile(path, text, 0o644) != nil {
				b.Fatalf("cannot edit %s: %v", path, err)
			}
			wall := pools(b, lab, "apply", "--yes").wall
			installed := slices.DeleteFunc(lab.Inspect().Machines, func(m labtest.Machine) bool { return m.Config["installs"] != "1" })
			if len(installed) != firstMachines+to {
				b.Fatalf("%d machines are installed, want %d", len(installed), firstMachines+to)
			}
			return wall
		}
		one += install(0, 1)
		ten += install(1, 11)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one.Seconds()/float64(b.N), "s/install-1")
	b.ReportMetric(ten.Seconds()/float64(b.N), "s/install-10")
	reportGoal(b, ten.Seconds()/one.Seconds(), 1.3, "install-10/install-1")
}

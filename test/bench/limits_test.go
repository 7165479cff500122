//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// offline runs the built plugin beside a cluster.yaml. What it prints must hold want.
func offline(b *testing.B, dir, want string, args ...string) cost {
	b.Helper()
	cmd := built(b, "kubectl-pools", args...)
	cmd.Dir = dir
	return measure(b, cmd, want)
}

func directoryWith(b *testing.B, source string) string {
	b.Helper()
	dir := b.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(source), 0o644); err != nil {
		b.Fatal(err)
	}
	return dir
}

// BenchmarkRefusal shows that a file past a limit costs little.
func BenchmarkRefusal(b *testing.B) {
	huge := directoryWith(b, "name: prod\n")
	if err := os.Truncate(filepath.Join(huge, "cluster.yaml"), 1<<30); err != nil {
		b.Fatal(err)
	}
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, file := range []struct{ name, dir, want string }{
		{"1GiB", huge, "over the limit of 4 MiB"},
		{"aliases", directoryWith(b, bomb), "once its aliases are expanded"},
	} {
		for _, args := range [][]string{{"validate"}, {"import", "cluster.yaml"}} {
			b.Run(file.name+"/"+args[0], func(b *testing.B) {
				var worst cost
				for b.Loop() {
					run := offline(b, file.dir, file.want, args...)
					worst = cost{wall: max(worst.wall, run.wall), residentMB: max(worst.residentMB, run.residentMB)}
				}
				b.ReportMetric(0, "ns/op")
				reportGoal(b, worst.wall.Seconds(), 1, "s")
				reportGoal(b, worst.residentMB, 200, "peak-MB")
			})
		}
	}
}

// clusterOf returns a file with that many nodes, in pools of 20.
func clusterOf(nodes int, listed bool) string {
	var file strings.Builder
	file.WriteString("name: prod\ntalos: {version: v1.12.6}\nkubernetes: {version: v1.34.3, pod_cidr: 10.128.0.0/9, endpoint: api.example}\nnetwork: {cidr: 10.0.0.0/16}\n")
	if !listed {
		file.WriteString("proxmox: {url: 'https://pve1.example:8006', storage: local-lvm, iso_storage: local, network: {bridge: vmbr0}}\n")
	}
	pool := func(heading string, number, count int) {
		if !listed {
			fmt.Fprintf(&file, "%s: {count: %d, cores: 4, memory: 8, disk: 40}\n", heading, count)
			return
		}
		fmt.Fprintf(&file, "%s:\n    machines:\n", heading)
		for i := range count {
			fmt.Fprintf(&file, "      - {name: m-%d-%d, address: 10.0.%[1]d.%[2]d, install_disk: /dev/sda}\n", number, i+1)
		}
	}
	pool("controlplane", 0, 3)
	file.WriteString("workers:\n")
	for number, left := 1, nodes-3; left > 0; number, left = number+1, left-20 {
		pool(fmt.Sprintf("  pool-%d", number), number, min(left, 20))
	}
	return file.String()
}

// BenchmarkValidate shows that ten times the nodes cost about ten times as much, at most.
func BenchmarkValidate(b *testing.B) {
	for _, kind := range []string{"counted", "listed"} {
		b.Run(kind, func(b *testing.B) {
			smallDir, largeDir := directoryWith(b, clusterOf(500, kind == "listed")), directoryWith(b, clusterOf(5000, kind == "listed"))
			var small, large time.Duration
			for b.Loop() {
				small += offline(b, smallDir, "cluster/prod is valid", "validate").wall
				large += offline(b, largeDir, "cluster/prod is valid", "validate").wall
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small.Seconds()/float64(b.N), "s/500")
			b.ReportMetric(large.Seconds()/float64(b.N), "s/5000")
			reportGoal(b, large.Seconds()/small.Seconds(), 12, "5000/500")
		})
	}
}

//go:build linux

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// A cost is what one run of a program took.
type cost struct {
	wall, cpu time.Duration
	// residentMB is the peak of the program or of a child such as git, whichever is higher, in millions of bytes.
	residentMB float64
}

// built returns a command for a program under bin. The plugin is called directly, as kubectl would add its own start-up and memory.
func built(b *testing.B, program string, args ...string) *exec.Cmd {
	b.Helper()
	path, err := filepath.Abs(filepath.Join("../../bin", program))
	if err != nil {
		b.Fatal(err)
	}
	return exec.CommandContext(b.Context(), path, args...)
}

// inLab returns a command for a program under bin, in the lab's repository.
func inLab(b *testing.B, lab *labtest.Lab, program string, args ...string) *exec.Cmd {
	b.Helper()
	cmd := built(b, program, args...)
	cmd.Dir, cmd.Env = filepath.Join(lab.Dir, "repo"), slices.Concat(os.Environ(), lab.Env())
	return cmd
}

// measure runs a command. Its output must hold want, and with none it must succeed.
func measure(b *testing.B, cmd *exec.Cmd, want string) cost {
	b.Helper()
	start := time.Now()
	output, err := cmd.CombinedOutput()
	wall := time.Since(start)
	if want == "" && err != nil || !strings.Contains(string(output), want) {
		b.Fatalf("%s: %v, and want %q in:\n%s", cmd, err, want, output[max(0, len(output)-2000):])
	}
	state := cmd.ProcessState
	return cost{wall, state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6}
}

// pools runs the plugin in the lab's repository. It must succeed.
func pools(b *testing.B, lab *labtest.Lab, args ...string) cost {
	b.Helper()
	return measure(b, inLab(b, lab, "kubectl-pools", args...), "")
}

// noOpPlan runs a plan that must find nothing to do.
func noOpPlan(b *testing.B, lab *labtest.Lab) cost {
	b.Helper()
	return measure(b, inLab(b, lab, "kubectl-pools", "plan"), "no changes")
}

// medians runs the works in turn, so that a busy moment slows them alike. Each cost has the median times and the highest memory.
func medians(rounds int, works ...func() cost) []cost {
	walls, cpus, costs := make([][]time.Duration, len(works)), make([][]time.Duration, len(works)), make([]cost, len(works))
	for range rounds {
		for i, work := range works {
			c := work()
			walls[i], cpus[i], costs[i].residentMB = append(walls[i], c.wall), append(cpus[i], c.cpu), max(costs[i].residentMB, c.residentMB)
		}
	}
	for i := range costs {
		slices.Sort(walls[i])
		slices.Sort(cpus[i])
		costs[i].wall, costs[i].cpu = walls[i][rounds/2], cpus[i][rounds/2]
	}
	return costs
}

// editCluster replaces pieces of the lab's cluster.yaml, given as pairs of old and new.
func editCluster(b *testing.B, lab *labtest.Lab, pairs ...string) {
	b.Helper()
	path := filepath.Join(lab.Dir, "repo", "cluster.yaml")
	text, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(string(text), pair[0]) {
			b.Fatalf("cluster.yaml lacks %q", pair[0])
		}
	}
	if err := os.WriteFile(path, []byte(strings.NewReplacer(pairs...).Replace(string(text))), 0o644); err != nil {
		b.Fatal(err)
	}
}

// expectRunning keeps a run that did less than it was asked from passing for a fast one.
func expectRunning(b *testing.B, lab *labtest.Lab, want int) {
	b.Helper()
	running := slices.DeleteFunc(lab.Inspect().Machines, func(m labtest.Machine) bool { return !m.Running })
	if len(running) != want {
		b.Fatalf("%d machines are running, want %d", len(running), want)
	}
}

// reportGoal reports a figure, and fails the benchmark if it is over its limit.
func reportGoal(b *testing.B, value, limit float64, unit string) {
	b.Helper()
	b.ReportMetric(value, unit)
	if value > limit {
		b.Errorf("%.3g %s, and the goal is at most %g", value, unit, limit)
	}
}

// reportRatio prints two times and their ratio, and fails the benchmark if that is over its limit.
func reportRatio(b *testing.B, name string, work, peer cost, limit float64) {
	b.Helper()
	ratio := work.wall.Seconds() / peer.wall.Seconds()
	// Unlike a metric, this is printed when a goal is missed too.
	b.Logf("%s: %.3g s against %.3g s, ratio %.3g (own CPU %.3g s against %.3g s; %.0f MB against %.0f MB)",
		name, work.wall.Seconds(), peer.wall.Seconds(), ratio, work.cpu.Seconds(), peer.cpu.Seconds(), work.residentMB, peer.residentMB)
	b.ReportMetric(0, "ns/op")
	reportGoal(b, ratio, limit, name)
}

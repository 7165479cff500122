package e2e

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// crashSample is how many kill points of each run are tried unless POOLS_CRASH=all.
const crashSample = 3

// A killPoint is the moment just before or after the n-th write to the provider or to Talos.
type killPoint struct {
	write int
	when  string
}

func (p killPoint) String() string { return fmt.Sprintf("%s write %d", p.when, p.write) }

func killPoints(t *testing.T, writes int) []killPoint {
	var points []killPoint
	for write := 1; write <= writes; write++ {
		points = append(points, killPoint{write, "before"}, killPoint{write, "after"})
	}
	if len(points) == 0 {
		t.Fatal("the run makes no write")
	}
	if os.Getenv("POOLS_CRASH") == "all" {
		return points
	}
	rand.New(rand.NewPCG(crashSeed(t), uint64(writes))).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	return points[:min(crashSample, len(points))]
}

// crashSeed is POOLS_CRASH_SEED, or else comes from the commit's tree. So each commit tries other points, and a failure repeats.
func crashSeed(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(os.Getenv("POOLS_CRASH_SEED"), 10, 64)
	if err != nil {
		tree, _ := exec.CommandContext(t.Context(), "git", "rev-parse", "HEAD^{tree}").Output() // an archive has none
		seed = uint64(crc32.ChecksumIEEE(tree))
	}
	t.Logf("POOLS_CRASH_SEED=%d", seed)
	return seed
}

func runPools(t *testing.T, lab *labtest.Lab, args ...string) string {
	t.Helper()
	return inLab(t, lab, append([]string{"kubectl-pools"}, args...)...)
}

// deployShop starts pods that a drain has to move, afresh.
func deployShop(t *testing.T, lab *labtest.Lab) {
	t.Helper()
	shop, err := filepath.Abs("testdata/fixtures/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	inLab(t, lab, "sh", "-ec", `kubectl delete --ignore-not-found -f "$0"; kubectl apply -f "$0"; kubectl rollout status deployment shop`, shop)
}

func writesSoFar(lab *labtest.Lab) int {
	requests := lab.Inspect().Requests
	return requests.Writes + requests.TalosWrites
}

func writesOf(t *testing.T, lab *labtest.Lab, args ...string) int {
	before := writesSoFar(lab)
	runPools(t, lab, args...)
	return writesSoFar(lab) - before
}

// signalAt runs the plugin until the lab holds the write, and sends it the signal. It returns false if the run ended first.
func signalAt(t *testing.T, lab *labtest.Lab, point killPoint, signal syscall.Signal, args ...string) (*os.ProcessState, bool) {
	t.Helper()
	lab.Fault("hold", strconv.Itoa(point.write), point.when)
	defer lab.Fault("clear")
	var output bytes.Buffer
	cmd := command(lab, append([]string{"kubectl-pools"}, args...)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			if err != nil {
				t.Fatalf("it failed before %s: %v\n%s", point, err, &output)
			}
			return cmd.ProcessState, false
		case <-ticker.C:
			if held := lab.Inspect().Held; held != "" {
				t.Logf("%v %s: %s", signal, point, held)
				_ = cmd.Process.Signal(signal)
				<-ended
				return cmd.ProcessState, true
			}
		}
	}
}

// survive kills a run at a point, repeats it, and checks that exactly the wanted nodes are left.
func survive(t *testing.T, lab *labtest.Lab, point killPoint, nodes []string, args ...string) {
	t.Helper()
	before := writesSoFar(lab)
	if _, killed := signalAt(t, lab, point, syscall.SIGKILL, args...); killed {
		runPools(t, lab, args...)
	} else if writes := writesSoFar(lab) - before; writes >= point.write || writes < point.write/2 {
		t.Errorf("the run made %d writes, and was not killed %s", writes, point)
	} else {
		// The count varies a little, since machines that are made at once can collide and retry.
		t.Logf("this run had only %d writes", writes)
	}
	checkConverged(t, lab, nodes)
}

func checkConverged(t *testing.T, lab *labtest.Lab, nodes []string) {
	t.Helper()
	seen := lab.Inspect()
	var machines []string
	for _, m := range seen.Machines {
		machines = append(machines, m.Name)
	}
	if slices.Sort(machines); !slices.Equal(machines, nodes) {
		t.Errorf("the machines are %v, want %v", machines, nodes)
	}
	if slices.ContainsFunc(seen.Volumes, func(name string) bool { return strings.HasSuffix(name, ".iso") }) {
		t.Errorf("an ISO is left: %v", seen.Volumes)
	}
	listed := inLab(t, lab, "kubectl", "get", "nodes", "--no-headers")
	if strings.Count(listed, " Ready ") != len(nodes) || strings.Count(listed, "\n") != len(nodes) {
		t.Errorf("the Nodes are not %v, Ready and open:\n%s", nodes, listed)
	}
	if _, err := os.Stat(filepath.Join(lab.Dir, "repo/state/operation.yaml")); err == nil {
		t.Error("the operation is still on record")
	}
	if out := inLab(t, lab, "sh", "-ec", "git fsck --no-dangling --no-progress; git status --porcelain; git diff origin/main; git ls-remote origin 'refs/pools/*'"); out != "" {
		t.Errorf("the repository is not clean, pushed and unlocked:\n%s", out)
	}
	head := inLab(t, lab, "git", "rev-parse", "HEAD")
	if writes := writesOf(t, lab, "apply"); writes != 0 || inLab(t, lab, "git", "rev-parse", "HEAD") != head {
		t.Errorf("another apply made %d writes, or a commit", writes)
	}
}

var (
	baseNodes   = []string{"lab-controlplane-01", "lab-worker-01", "lab-worker-02"}
	scaledNodes = []string{"lab-controlplane-01", "lab-gpu-01", "lab-gpu-02", "lab-worker-01", "lab-worker-02"}
)

const quickBoot = "--boot-time=100ms"

func TestKilledFirstApplyIsFinished(t *testing.T) {
	labtest.SkipIfShort(t)
	t.Parallel()
	var writes int
	t.Run("undisturbed", func(t *testing.T) { writes = writesOf(t, labtest.Start(t, quickBoot), "apply") })
	for _, point := range killPoints(t, writes) {
		t.Run(point.String(), func(t *testing.T) {
			t.Parallel()
			survive(t, labtest.Start(t, quickBoot), point, baseNodes, "apply")
		})
	}
}

func TestKilledScaleIsFinishedAndNotRepeated(t *testing.T) {
	t.Parallel()
	lab := labtest.Start(t, quickBoot)
	up, down := []string{"scale", "gpu=+2"}, []string{"scale", "gpu=-2", "--yes"}
	runPools(t, lab, "apply")
	upWrites, downWrites := writesOf(t, lab, up...), writesOf(t, lab, down...)
	for _, point := range killPoints(t, upWrites) {
		t.Run("up "+point.String(), func(t *testing.T) {
			survive(t, lab, point, scaledNodes, up...)
			runPools(t, lab, down...)
		})
	}
	for _, point := range killPoints(t, downWrites) {
		t.Run("down "+point.String(), func(t *testing.T) {
			runPools(t, lab, up...)
			deployShop(t, lab)
			survive(t, lab, point, baseNodes, down...)
		})
	}
}

func TestInterruptIsRecorded(t *testing.T) {
	t.Parallel()
	lab := labtest.Start(t, quickBoot)
	runPools(t, lab, "apply")
	// The write stays held until the plugin has exited, so it cannot have waited for it.
	state, sent := signalAt(t, lab, killPoint{3, "after"}, syscall.SIGINT, "scale", "gpu=+2")
	if !sent || state.ExitCode() != 130 {
		t.Fatalf("exit code %d, want 130", state.ExitCode())
	}
	if log := inLab(t, lab, "git", "log", "-1", "origin/main"); !strings.Contains(log, "Pools-Result: interrupted") {
		t.Errorf("the remote's last commit is:\n%s", log)
	}
	runPools(t, lab, "apply")
	checkConverged(t, lab, scaledNodes)
}

func TestRunsConvergeThroughFailingRequests(t *testing.T) {
	t.Parallel()
	lab := labtest.Start(t, quickBoot)
	for _, run := range []struct {
		args  []string
		nodes []string
	}{
		{[]string{"apply"}, baseNodes},
		{[]string{"scale", "gpu=2"}, scaledNodes},
		{[]string{"scale", "gpu=0", "--yes"}, baseNodes},
	} {
		lab.Fault("fail-requests", "20")
		runPools(t, lab, run.args...)
		lab.Fault("clear")
		checkConverged(t, lab, run.nodes)
	}
}

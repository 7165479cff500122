package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

type scenarioKey struct{}

// A scenario is the state of one script.
type scenario struct {
	t       testing.TB
	tempDir string
	// nodes is the lab's flag of that name.
	nodes string
	lab   *labtest.Lab
	// output is all that the plugin has printed, but for what it is meant to hand out.
	output     strings.Builder
	remembered string
}

func scenarioOf(ts *testscript.TestScript) *scenario { return ts.Value(scenarioKey{}).(*scenario) }

// start enters a new lab. Every script that has one ends with a search for its secrets.
func (s *scenario) start(ts *testscript.TestScript, flags []string) {
	lab := labtest.Start(s.t, append(flags, "--nodes", s.nodes)...)
	s.lab = lab
	for _, variable := range lab.Env() {
		name, value, _ := strings.Cut(variable, "=")
		ts.Setenv(name, value)
	}
	for name, value := range map[string]string{"LAB": lab.Dir, "PROXMOX_URL": lab.ProxmoxURL, "VIP": lab.VIP, "LAB_CIDR": lab.CIDR, "TOKEN": lab.TokenID + "=" + lab.TokenSecret} {
		ts.Setenv(name, value)
	}
	// A run that is bound to time out gets this long to see the cause.
	ts.Setenv("BRIEFLY", "10s")
	if s.nodes != simulated {
		ts.Setenv("BRIEFLY", "2m")
		enterNetwork(ts)
	}
	for i, address := range lab.Spares() {
		ts.Setenv(fmt.Sprint("METAL_", i+1), address)
	}
	ts.Check(ts.Chdir(filepath.Join(lab.Dir, "repo")))
	secrets := secretsOf(s.t, lab)
	ts.Defer(func() { s.searchFor(secrets, lab) })
}

// enterNetwork has the programs that talk to a lab run through pools-lab exec.
func enterNetwork(ts *testscript.TestScript) {
	dir, path := filepath.Join(ts.Getenv("WORK"), "entering"), ts.Getenv("PATH")
	ts.Check(os.MkdirAll(dir, 0o755))
	const script = "#!/bin/sh\nPATH=${PATH#*:} exec pools-lab exec \"$LAB\" -- \"${0##*/}\" \"$@\"\n"
	for _, program := range []string{"kubectl", "talosctl", "curl"} {
		ts.Check(os.WriteFile(filepath.Join(dir, program), []byte(script), 0o755))
	}
	ts.Setenv("PATH", dir+":"+path)
}

// command returns a command that runs in the lab's repository.
func command(lab *labtest.Lab, words ...string) *exec.Cmd {
	// env looks the program up in the lab's PATH, and then becomes it.
	cmd := exec.Command("env", words...)
	cmd.Dir, cmd.Env = filepath.Join(lab.Dir, "repo"), append(os.Environ(), lab.Env()...)
	return cmd
}

func inLab(t testing.TB, lab *labtest.Lab, words ...string) string {
	t.Helper()
	out, err := command(lab, words...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(words, " "), err, out)
	}
	return string(out)
}

// state is everything that a refused command must leave as it was.
func (s *scenario) state(ts *testscript.TestScript) string {
	var state strings.Builder
	for _, words := range [][]string{{"rev-parse", "HEAD"}, {"status", "--porcelain"}, {"diff", "HEAD"}} {
		out, err := exec.Command("git", append([]string{"-C", ts.MkAbs(".")}, words...)...).CombinedOutput()
		ts.Check(err)
		state.Write(out)
	}
	seen := s.lab.Inspect()
	fmt.Fprintln(&state, seen.Machines, seen.Volumes, "writes:", seen.Requests.Writes, seen.Requests.TalosWrites)
	return state.String() + inLab(s.t, s.lab, "git", "-C", "../remote.git", "for-each-ref", "refs/heads")
}

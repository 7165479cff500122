// Package e2e runs the built plugin against the lab, as a user would type it.
package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

func TestScripts(t *testing.T) { runScripts(t, "testdata/scripts") }

// These two run the same scripts on simulated nodes and on real ones, so that the two cannot drift apart.
func TestWorkers(t *testing.T)      { runScriptsOn(t, "testdata/workers", nodes("real-workers")) }
func TestControlPlane(t *testing.T) { runScriptsOn(t, "testdata/controlplane", nodes("real")) }

const simulated = "simulated"

// nodes returns the kind of real nodes if they are asked for, as make test-talos does.
func nodes(real string) string {
	if os.Getenv("POOLS_TALOS") == "real" {
		return real
	}
	return simulated
}

func runScripts(t *testing.T, dir string) { runScriptsOn(t, dir, simulated) }

func runScriptsOn(t *testing.T, dir, nodes string) {
	labtest.SkipIfShort(t)
	t.Parallel()
	bin, err := filepath.Abs("../../bin")
	if err != nil {
		t.Fatal(err)
	}
	fixtures, err := filepath.Abs("testdata/fixtures")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:  dir,
		Cmds: commands,
		Condition: func(name string) (bool, error) {
			if name != "real" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return nodes != simulated, nil
		},
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Setenv("HOME", home)
			env.Setenv("FIXTURES", fixtures)
			env.Setenv("PATH", bin+":"+filepath.Join(bin, "tools")+":"+env.Getenv("PATH"))
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Values[scenarioKey{}] = &scenario{t: env.T().(testing.TB), nodes: nodes, tempDir: env.Getenv("TMPDIR")}
			return os.Mkdir(home, 0o700)
		},
	})
}

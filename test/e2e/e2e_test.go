// Package e2e runs the built plugin against the lab, as a user would type it.
package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestScripts(t *testing.T) { runScripts(t, "testdata/scripts") }

func runScripts(t *testing.T, dir string) {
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
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Setenv("HOME", home)
			env.Setenv("FIXTURES", fixtures)
			env.Setenv("PATH", bin+":"+filepath.Join(bin, "tools")+":"+env.Getenv("PATH"))
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Values[scenarioKey{}] = &scenario{t: env.T().(testing.TB), tempDir: env.Getenv("TMPDIR")}
			return os.Mkdir(home, 0o700)
		},
	})
}

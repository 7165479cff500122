package consent

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMissing(t *testing.T) {
	const (
		intent = "Pools-Intent: true\n"
		flag   = "Pools-Delete-Local-Data: true\n"
		named  = "remove lab-store-02: drain and delete, giving up data disk osd\n\n"
		other  = "remove lab-store-01: drain and delete, giving up data disk osd\n\n"
	)
	for _, tt := range []struct {
		name, localData string
		// commits are the messages, the oldest first.
		commits []string
		missing bool
	}{
		{"a run that was not told", "keep", []string{intent}, true},
		{"the flag and the plan", "keep", []string{named + intent + flag}, false},
		{"the plan without the flag", "keep", []string{named + intent}, true},
		{"the flag for another node", "keep", []string{other + intent + flag}, true},
		{"the flag of a run that has ended", "keep", []string{named + intent + flag, "Pools-Result: converged", intent}, true},
		{"the flag of a run that is resumed", "keep", []string{named + intent + flag, "Pools-Result: failed", intent}, false},
		{"a pool that discards", "discard", []string{intent}, false},
		{"destroy", "keep", []string{intent + "Pools-Command: destroy"}, false},
		{"no run", "keep", []string{"An edit"}, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
			dir := t.TempDir()
			run := func(args ...string) {
				if _, err := git(dir, append([]string{"-c", "user.name=Lab", "-c", "user.email=lab@lab.invalid"}, args...)...); err != nil {
					t.Fatal(err)
				}
			}
			file := "name: lab\nworkers: {store: {local_data: " + tt.localData + "}}\n"
			if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(file), 0o600); err != nil {
				t.Fatal(err)
			}
			run("init")
			run("add", ".")
			for _, message := range tt.commits {
				run("commit", "--allow-empty", "-m", "Subject", "-m", message)
			}
			if got, err := Missing([]string{dir}, "lab-store-02", "lab-store-02"); err != nil || got != tt.missing {
				t.Errorf("got %t (%v), want %t", got, err, tt.missing)
			}
		})
	}
}

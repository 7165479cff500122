package converge

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The files in testdata/format-1 are what users have stored. They are never edited.
func TestStoredStateOpensWhole(t *testing.T) {
	w := &Workspace{Env: Env{Dir: "testdata/format-1"}}
	if err := w.readState(); err != nil {
		t.Fatal(err)
	}
	// The command moves to its pools. The reboot was that of an earlier command, whose pools are not on record.
	gpu := w.Operation.Pools["gpu"]
	if gpu.Command != "replace gpu" || w.Operation.Reboot || len(w.Operation.Reboots) > 0 {
		t.Errorf("the operation is migrated to %+v", w.Operation)
	}
	gpu.Command = ""
	w.Operation.Pools["gpu"], w.Operation.Reboot = gpu, true
	for name, state := range map[string]any{snapshotFile: w.Snapshot, operationFile: w.Operation} {
		stored, err := os.ReadFile(filepath.Join(w.Dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if written, err := encodeState(state); err != nil || string(written) != string(stored) {
			t.Errorf("%s is written back as (%v):\n%s", name, err, written)
		}
	}
}

func TestUnreadableStateHasARemedy(t *testing.T) {
	for text, want := range map[string]string{
		"format: 2\nmachines: {}\n": "upgrade kubectl pools",
		"<<<<<<< HEAD\nformat: 1\n": "restore it with git checkout",
	} {
		w := &Workspace{Env: Env{Dir: t.TempDir()}}
		if err := os.Mkdir(filepath.Join(w.Dir, "state"), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(w.Dir, snapshotFile), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if err := w.readState(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

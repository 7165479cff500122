package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// The files in testdata/format-1 are what users have stored. They are never edited.
func TestStoredStateOpensWhole(t *testing.T) {
	s := Store{Dir: "testdata/format-1"}
	stored, err := s.ReadState(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	// The command moves to its pools. The reboot was that of an earlier command, whose pools are not on record.
	gpu := stored.Operation.Pools["gpu"]
	if gpu.Command != "replace gpu" || stored.Operation.Reboot || len(stored.Operation.Reboots) > 0 {
		t.Errorf("the operation is migrated to %+v", stored.Operation)
	}
	gpu.Command = ""
	stored.Operation.Pools["gpu"], stored.Operation.Reboot = gpu, true
	for name, state := range map[string]any{cluster.SnapshotFile: stored.Snapshot, cluster.OperationFile: stored.Operation} {
		text, err := os.ReadFile(filepath.Join(s.Dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if written, err := EncodeState(state); err != nil || string(written) != string(text) {
			t.Errorf("%s is written back as (%v):\n%s", name, err, written)
		}
	}
}

func TestUnreadableStateHasARemedy(t *testing.T) {
	for text, want := range map[string]string{
		"format: 2\nmachines: {}\n": "upgrade kubectl pools",
		"<<<<<<< HEAD\nformat: 1\n": "restore it with git checkout",
	} {
		s := Store{Dir: t.TempDir()}
		if err := os.Mkdir(filepath.Join(s.Dir, "state"), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(s.Dir, cluster.SnapshotFile), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := s.ReadState(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

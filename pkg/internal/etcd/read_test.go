package etcd

import (
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The header is the part of a backup whose form is ours. The rest is age's.
func TestStoredBackupOpens(t *testing.T) {
	dir := t.TempDir()
	if err := txtar.Write(must(txtar.ParseFile("../../../test/e2e/testdata/scripts/format_1_secrets.txtar")), dir); err != nil {
		t.Fatal(err)
	}
	backup := filepath.Join(dir, "backup-header.base64")
	if err := os.WriteFile(backup, must(base64.StdEncoding.DecodeString(string(must(os.ReadFile(backup))))), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SOPS_AGE_KEY_FILE", filepath.Join(dir, "test-only.agekey"))
	d := load.Directory{Store: store.Store{Dir: filepath.Join(dir, "stored")}}
	d.Identity = must(talos.ParseIdentity(must(secrets.Store{Dir: d.Dir}.Decrypt(secrets.TalosFile))))

	var got string
	err := Read(t.Context(), d, backup, func(_ io.Reader, label secrets.BackupLabel) error {
		got = label.Time.Format(time.RFC3339) + " " + label.Kubernetes
		return nil
	})
	if want := "2026-12-25T18:42:48Z v1.34.3"; err != nil || got != want {
		t.Errorf("the label is %q, %v; want %q", got, err, want)
	}
}

package etcd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Read hands the snapshot in a backup, in clear, to use.
func Read(ctx context.Context, d load.Directory, place string, use func(io.Reader, secrets.BackupLabel) error) error {
	keys, err := d.Identity.BackupSecrets()
	if err != nil {
		return err
	}
	folder, name := filepath.Split(place)
	store, err := backupStore(ctx, d, folder)
	if err != nil {
		return storeError{err}
	}
	file, err := store.Open(ctx, name)
	if err != nil {
		return storeError{err}
	}
	defer func() { _ = file.Close() }()
	plain, label, err := secrets.OpenBackup(file, keys...)
	if err != nil {
		return err
	}
	return use(plain, label)
}

// A storeError is a failure to get at a backup, which says nothing about its content.
type storeError struct{ error }

func isBackup(ctx context.Context, d load.Directory, path string) bool {
	return Read(ctx, d, path, func(io.Reader, secrets.BackupLabel) error { return nil }) == nil
}

// Check reads all of a backup, and returns what a restore keeps of it.
func Check(ctx context.Context, d load.Directory, path string) (backup api.Restore, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return backup, hint.With(fmt.Errorf("%s is not a file", path), "nothing was changed; name a file from kubectl pools etcd backup")
	}
	err = Read(ctx, d, path, func(plain io.Reader, label secrets.BackupLabel) error {
		check := talos.NewSnapshotCheck()
		if _, err := io.Copy(check, plain); err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		sum, err := check.Sum()
		backup = api.Restore{Checksum: hex.EncodeToString(sum), Taken: label.Time, Kubernetes: api.Version(label.Kubernetes)}
		return err
	})
	if errors.As(err, &storeError{}) {
		return backup, fmt.Errorf("read the backup %s: %w", path, err)
	} else if err != nil {
		return backup, hint.With(fmt.Errorf("read the backup %s: %w", path, err), "nothing was changed; name a whole file from kubectl pools etcd backup of cluster %s", d.Cluster.Name)
	}
	return backup, nil
}

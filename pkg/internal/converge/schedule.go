package converge

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/backups"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// BackUpIfDue takes a backup if etcd_backup's destination has none that is recent, and returns when the next is due.
func (w *Workspace) BackUpIfDue(ctx context.Context, machines []cluster.Machine, now time.Time) (taken *api.Backup, next time.Time, err error) {
	settings := w.Cluster().EtcdBackup
	place := w.defaultBackupPlace()
	series := backups.Series{Prefix: w.backupOwner() + "-", Suffix: "-scheduled" + backupSuffix}
	if series.Store, err = w.backupStore(ctx, place); err != nil {
		return nil, now, err
	}
	if next, err = series.Due(ctx, now, settings.Interval); err != nil {
		return nil, now, fmt.Errorf("list the backups in %s: %w", place, err)
	} else if next.After(now) {
		return nil, next, nil
	}
	backup, err := w.backUp(ctx, machines, series.Store, series.Name(now))
	if err != nil {
		return nil, now, err
	}
	next = now.Add(settings.Interval)
	if err := series.Prune(ctx, now, settings.Keep); err != nil {
		return &backup, next, fmt.Errorf("%s is written, but older backups were not deleted: %w", backup.File, err)
	}
	return &backup, next, nil
}

// BackupDestination returns the folder or bucket that cluster.yaml names for backups, or "".
func (w *Workspace) BackupDestination() string {
	switch b := w.Cluster().EtcdBackup; {
	case b == nil:
		return ""
	case b.Destination == "", backups.IsBucket(b.Destination), filepath.IsAbs(b.Destination):
		return b.Destination
	default:
		return filepath.Join(w.Dir, b.Destination)
	}
}

func (w *Workspace) backupStore(ctx context.Context, folder string) (backups.Store, error) {
	if !backups.IsBucket(folder) {
		dir, err := filepath.Abs(folder)
		return backups.Dir(dir), err
	}
	return backups.OpenBucket(ctx, folder, w.credentials, w.renderer.Platform.BucketRegion)
}

// backupFile returns where the file at a path or URL is kept.
func (w *Workspace) backupFile(ctx context.Context, place string) (store backups.Store, name string, err error) {
	folder, name := filepath.Split(place)
	store, err = w.backupStore(ctx, folder)
	return store, name, err
}

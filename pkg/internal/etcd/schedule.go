package etcd

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/backups"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
)

// BackUpIfDue takes a backup if etcd_backup's destination has none that is recent, and returns when the next is due.
func BackUpIfDue(ctx context.Context, d load.Directory, machines []cluster.Machine, now time.Time) (taken *api.Backup, next time.Time, err error) {
	settings := d.Cluster.EtcdBackup
	place := defaultBackupPlace(d)
	series := backups.Series{Prefix: backupOwner(d) + "-", Suffix: "-scheduled" + backupSuffix}
	if series.Store, err = backupStore(ctx, d, place); err != nil {
		return nil, now, err
	}
	if next, err = series.Due(ctx, now, settings.Interval); err != nil {
		return nil, now, fmt.Errorf("list the backups in %s: %w", place, err)
	} else if next.After(now) {
		return nil, next, nil
	}
	backup, err := backUp(ctx, d, machines, series.Store, series.Name(now))
	if err != nil {
		return nil, now, err
	}
	next = now.Add(settings.Interval)
	if err := series.Prune(ctx, now, settings.Keep); err != nil {
		return &backup, next, fmt.Errorf("%s is written, but older backups were not deleted: %w", backup.File, err)
	}
	return &backup, next, nil
}

// Destination returns the folder or bucket that cluster.yaml names for backups, or "".
func Destination(d load.Directory) string {
	switch b := d.Cluster.EtcdBackup; {
	case b == nil:
		return ""
	case b.Destination == "", backups.IsBucket(b.Destination), filepath.IsAbs(b.Destination):
		return b.Destination
	default:
		return filepath.Join(d.Dir, b.Destination)
	}
}

func backupStore(ctx context.Context, d load.Directory, folder string) (backups.Store, error) {
	if !backups.IsBucket(folder) {
		dir, err := filepath.Abs(folder)
		return backups.Dir(dir), err
	}
	return backups.OpenBucket(ctx, folder, d.Credentials, d.Platform.BucketRegion)
}

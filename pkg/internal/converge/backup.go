package converge

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/backups"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

const (
	backupSuffix = ".db.age"
	upgradesKept = 5
	// lastBackupNote names the newest backup, wherever that went.
	lastBackupNote = "last.json"
)

// backupOwner has the identity too, since two clusters of a name may share a repository or a bucket.
func (w *Workspace) backupOwner() string { return w.Cluster().Name + "-" + w.identity.Hash()[:6] }

func (w *Workspace) backupDir() string { return filepath.Join(w.Repo.BackupDir(), w.backupOwner()) }

func (w *Workspace) defaultBackupPlace() string { return cmp.Or(w.BackupDestination(), w.backupDir()) }

// Backup writes an encrypted snapshot of etcd to a file, or into a folder or bucket.
// With no place that is etcd_backup's destination, or else the clone's own folder.
func (w *Workspace) Backup(ctx context.Context, place string) (api.Backup, error) {
	folder, name, err := w.placeBackup(ctx, place)
	if err != nil {
		return api.Backup{}, err
	}
	store, err := w.backupStore(ctx, folder)
	if err != nil {
		return api.Backup{}, err
	}
	inventory, _, err := w.list(ctx)
	if err != nil {
		return api.Backup{}, err
	}
	return w.backUp(ctx, inventory.Machines, store, cmp.Or(name, w.backupName()))
}

// placeBackup returns no name for a place that is a folder.
func (w *Workspace) placeBackup(ctx context.Context, place string) (folder, name string, err error) {
	switch info, err := os.Stat(place); {
	case place == "" && w.BackupDestination() != "":
		return w.BackupDestination(), "", nil
	case place == "" && w.Repo == nil:
		return "", "", errors.New("outside a git repository there is no default place for backups\nhint: name a file or a folder")
	case place == "":
		return w.backupDir(), "", nil
	case backups.IsBucket(place) && strings.HasSuffix(place, ".age"):
		return "", "", fmt.Errorf("%s names a file in a bucket\nhint: nothing was written; give s3://BUCKET/PREFIX, and the file is named by its time", place)
	case backups.IsBucket(place), err == nil && info.IsDir():
		return place, "", nil
	case err == nil && (!info.Mode().IsRegular() || !w.isBackup(ctx, place)):
		return "", "", fmt.Errorf("%s exists, and is not a backup of this cluster\nhint: nothing was written; name another file", place)
	}
	folder, name = filepath.Split(place)
	return folder, name, nil
}

func (w *Workspace) backupName() string {
	return w.Cluster().Name + time.Now().UTC().Format("-20060102T150405Z") + backupSuffix
}

func (w *Workspace) backUp(ctx context.Context, machines []cluster.Machine, store backups.Store, name string) (backup api.Backup, err error) {
	source, node := w.healthyMember(ctx, machines)
	if source == "" {
		return backup, errors.New("back up etcd: no control plane has a healthy member\nhint: kubectl pools status shows what is wrong")
	}
	w.Report.Progress(source, "backing up etcd")
	defer w.Report.Idle(source)
	backup = api.Backup{File: store.Locate(name), Time: time.Now().UTC().Truncate(time.Second)}
	if err := store.Put(ctx, name, func(file io.Writer) error { return w.writeBackup(ctx, file, node, backup.Time) }); err != nil {
		return backup, fmt.Errorf("back up etcd from %s to %s: %w", source, backup.File, err)
	}
	if w.Repo != nil {
		if err := backups.Dir(w.backupDir()).Put(ctx, lastBackupNote, func(file io.Writer) error { return json.NewEncoder(file).Encode(backup) }); err != nil {
			w.Report.Warn(fmt.Sprintf("status will not know of this backup: %v", err))
		}
	}
	return backup, nil
}

func (w *Workspace) writeBackup(ctx context.Context, file io.Writer, node talos.Node, now time.Time) error {
	secret, err := w.identity.BackupSecret()
	if err != nil {
		return err
	}
	running, err := node.Observe(ctx)
	if err != nil {
		return err
	}
	sealed, err := w.Secrets().SealBackup(file, secret, secrets.BackupLabel{Time: now, Kubernetes: string(running.Kubernetes.APIServer)})
	if err != nil {
		return err
	}
	check := talos.NewSnapshotCheck()
	if err := node.Snapshot(ctx, io.MultiWriter(sealed, check)); err != nil {
		return err
	}
	if _, err := check.Sum(); err != nil {
		return err
	}
	return sealed.Close()
}

func (w *Workspace) lastBackup() (backup *api.Backup) {
	if w.Repo == nil {
		return nil
	}
	if text, err := os.ReadFile(filepath.Join(w.backupDir(), lastBackupNote)); err != nil || json.Unmarshal(text, &backup) != nil {
		return nil
	}
	return backup
}

// backUpForUpgrade takes a backup in the default place, and then deletes those of old upgrades. From is what a control
// plane runs that the upgrade has yet to reach.
func (w *Workspace) backUpForUpgrade(ctx context.Context, machines []cluster.Machine, from cluster.Talos) error {
	store, err := w.backupStore(ctx, w.defaultBackupPlace())
	if err != nil {
		return fmt.Errorf("the upgrade was not begun: back up etcd: %w", err)
	}
	upgrades := backups.Upgrades{Store: store, Prefix: w.backupOwner() + "-", Suffix: "-before-upgrade" + backupSuffix}
	name := upgrades.Name(time.Now(), fmt.Sprintln(from.Version, from.Schematic, from.Kubernetes.Kubelet))
	backup, err := w.backUp(ctx, machines, store, name)
	if err != nil {
		return fmt.Errorf("the upgrade was not begun: %w", err)
	}
	w.Report.Result("Backed up etcd to " + backup.File)
	if err := upgrades.Prune(ctx, name, upgradesKept); err != nil {
		w.Report.Warn(fmt.Sprintf("older backups were not deleted: %v", err))
	}
	return nil
}

// readBackup hands the snapshot in a backup, in clear, to use.
func (w *Workspace) readBackup(ctx context.Context, place string, use func(io.Reader, secrets.BackupLabel) error) error {
	secret, err := w.identity.BackupSecret()
	if err != nil {
		return err
	}
	store, name, err := w.backupFile(ctx, place)
	if err != nil {
		return storeError{err}
	}
	file, err := store.Open(ctx, name)
	if err != nil {
		return storeError{err}
	}
	defer func() { _ = file.Close() }()
	plain, label, err := secrets.OpenBackup(file, secret)
	if err != nil {
		return err
	}
	return use(plain, label)
}

// A storeError is a failure to get at a backup, which says nothing about its content.
type storeError struct{ error }

func (w *Workspace) isBackup(ctx context.Context, path string) bool {
	return w.readBackup(ctx, path, func(io.Reader, secrets.BackupLabel) error { return nil }) == nil
}

// checkBackup reads all of a backup, and returns its label and its snapshot's checksum.
func (w *Workspace) checkBackup(ctx context.Context, path string) (label secrets.BackupLabel, checksum string, err error) {
	err = w.readBackup(ctx, path, func(plain io.Reader, found secrets.BackupLabel) error {
		check := talos.NewSnapshotCheck()
		if _, err := io.Copy(check, plain); err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		sum, err := check.Sum()
		label, checksum = found, hex.EncodeToString(sum)
		return err
	})
	return label, checksum, err
}

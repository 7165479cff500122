// Package etcd takes, keeps and opens a cluster's encrypted backups.
package etcd

import (
	"cmp"
	"context"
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
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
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
func backupOwner(d load.Directory) string { return d.Cluster.Name + "-" + d.Identity.Hash()[:6] }

func backupDir(d load.Directory) string { return filepath.Join(d.Repo.BackupDir(), backupOwner(d)) }

func defaultBackupPlace(d load.Directory) string { return cmp.Or(Destination(d), backupDir(d)) }

// Backup writes an encrypted snapshot of etcd to a file, or into a folder or bucket.
// With no place that is etcd_backup's destination, or else the clone's own folder.
func Backup(ctx context.Context, d load.Directory, place string) (api.Backup, error) {
	folder, name, err := placeBackup(ctx, d, place)
	if err != nil {
		return api.Backup{}, err
	}
	store, err := backupStore(ctx, d, folder)
	if err != nil {
		return api.Backup{}, err
	}
	inventory, err := observe.Inventory(ctx, d)
	if err != nil {
		return api.Backup{}, err
	}
	return backUp(ctx, d, inventory.Machines, store, cmp.Or(name, backupName(d)))
}

// placeBackup returns no name for a place that is a folder.
func placeBackup(ctx context.Context, d load.Directory, place string) (folder, name string, err error) {
	switch info, err := os.Stat(place); {
	case place == "" && Destination(d) != "":
		return Destination(d), "", nil
	case place == "" && d.Repo == nil:
		return "", "", hint.With(errors.New("outside a git repository there is no default place for backups"), "name a file or a folder")
	case place == "":
		return backupDir(d), "", nil
	case backups.IsBucket(place) && strings.HasSuffix(place, ".age"):
		return "", "", hint.With(fmt.Errorf("%s names a file in a bucket", place), "nothing was written; give s3://BUCKET/PREFIX, and the file is named by its time")
	case backups.IsBucket(place), err == nil && info.IsDir():
		return place, "", nil
	case err == nil && (!info.Mode().IsRegular() || !isBackup(ctx, d, place)):
		return "", "", hint.With(fmt.Errorf("%s exists, and is not a backup of this cluster", place), "nothing was written; name another file")
	}
	folder, name = filepath.Split(place)
	return folder, name, nil
}

func backupName(d load.Directory) string {
	return d.Cluster.Name + time.Now().UTC().Format("-20060102T150405Z") + backupSuffix
}

func backUp(ctx context.Context, d load.Directory, machines []cluster.Machine, store backups.Store, name string) (backup api.Backup, err error) {
	source, node := healthyMember(ctx, d, machines)
	if source == "" {
		return backup, hint.With(errors.New("back up etcd: no control plane has a healthy member"), "kubectl pools status shows what is wrong")
	}
	d.Report.Progress(source, "backing up etcd")
	defer d.Report.Idle(source)
	backup = api.Backup{File: store.Locate(name), Time: time.Now().UTC().Truncate(time.Second)}
	if err := store.Put(ctx, name, func(file io.Writer) error { return writeBackup(ctx, d, file, node, backup.Time) }); err != nil {
		return backup, fmt.Errorf("back up etcd from %s to %s: %w", source, backup.File, err)
	}
	if d.Repo != nil {
		if err := backups.Dir(backupDir(d)).Put(ctx, lastBackupNote, func(file io.Writer) error { return json.NewEncoder(file).Encode(backup) }); err != nil {
			d.Report.Warn(fmt.Sprintf("status will not know of this backup: %v", err))
		}
	}
	return backup, nil
}

func writeBackup(ctx context.Context, d load.Directory, file io.Writer, node ports.TalosNode, now time.Time) error {
	keys, err := d.Identity.BackupSecrets()
	if err != nil {
		return err
	}
	running, err := node.Observe(ctx)
	if err != nil {
		return err
	}
	sealed, err := d.Secrets().SealBackup(file, keys[0], secrets.BackupLabel{Time: now, Kubernetes: string(running.Kubernetes.APIServer)})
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

// healthyMember returns a control plane to read etcd from, or no name.
func healthyMember(ctx context.Context, d load.Directory, machines []cluster.Machine) (name string, node ports.TalosNode) {
	for _, endpoint := range d.Cluster.ControlPlane.Endpoints {
		node = d.Talos.Endpoint(endpoint)
		if node.IsHealthyVoter(ctx) {
			return endpoint, node
		}
	}
	controlPlanes := cluster.ControlPlanes(machines)
	client := d.Talos.Through(func() []cluster.Machine { return controlPlanes })
	etcd := client.Etcd(ctx, controlPlanes)
	for _, m := range controlPlanes {
		if etcd.IsHealthyVoter(m.Name) {
			return m.Name, client.Node(m)
		}
	}
	return "", node
}

// notedBackup returns the newest backup that this clone has taken, or nil.
func notedBackup(d load.Directory) (backup *api.Backup) {
	if d.Repo == nil {
		return nil
	}
	if text, err := os.ReadFile(filepath.Join(backupDir(d), lastBackupNote)); err != nil || json.Unmarshal(text, &backup) != nil {
		return nil
	}
	return backup
}

// BackUpForUpgrade takes a backup in the default place, and then deletes those of old upgrades. From is what a control
// plane runs that the upgrade has yet to reach.
func BackUpForUpgrade(ctx context.Context, d load.Directory, machines []cluster.Machine, from cluster.Talos) error {
	store, err := backupStore(ctx, d, defaultBackupPlace(d))
	if err != nil {
		return fmt.Errorf("the upgrade was not begun: back up etcd: %w", err)
	}
	upgrades := backups.Upgrades{Store: store, Prefix: backupOwner(d) + "-", Suffix: "-before-upgrade" + backupSuffix}
	name := upgrades.Name(time.Now(), fmt.Sprintln(from.Version, from.Schematic, from.Kubernetes.Kubelet))
	backup, err := backUp(ctx, d, machines, store, name)
	if err != nil {
		return fmt.Errorf("the upgrade was not begun: %w", err)
	}
	d.Report.Result("Backed up etcd to " + backup.File)
	if err := upgrades.Prune(ctx, name, upgradesKept); err != nil {
		d.Report.Warn(fmt.Sprintf("older backups were not deleted: %v", err))
	}
	return nil
}

// BackUpForRotation takes a backup in the default place.
func BackUpForRotation(ctx context.Context, d load.Directory, machines []cluster.Machine) error {
	if err := backUpBefore(ctx, d, machines, "rotation"); err != nil {
		return fmt.Errorf("no machine has the new keys yet: %w", err)
	}
	return nil
}

// BackUpForRestore takes a backup in the default place, of the etcd that a restore is about to discard.
func BackUpForRestore(ctx context.Context, d load.Directory, machines []cluster.Machine) error {
	if err := backUpBefore(ctx, d, machines, "restore"); err != nil {
		return fmt.Errorf("the restore is refused, and nothing was changed: %w", err)
	}
	return nil
}

func backUpBefore(ctx context.Context, d load.Directory, machines []cluster.Machine, what string) error {
	store, err := backupStore(ctx, d, defaultBackupPlace(d))
	if err != nil {
		return fmt.Errorf("back up etcd: %w", err)
	}
	backup, err := backUp(ctx, d, machines, store, strings.TrimSuffix(backupName(d), backupSuffix)+"-before-"+what+backupSuffix)
	if err == nil {
		d.Report.Result("Backed up etcd to " + backup.File)
	}
	return err
}

package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// withoutStaleOperation takes the operation from the last run's commit, since a revert, a merge or a checkout can bring
// back the file of a run that has long ended. Without that commit, the file must at least fit the snapshot.
func withoutStaleOperation(ctx context.Context, r ports.History, state State) (State, error) {
	left, known, err := operationAt(ctx, r, state.History.LastRun.Hash)
	if err != nil {
		return state, err
	}
	if known || state.Operation.Snapshot != "" && state.Snapshot.Format != 0 && state.Operation.Snapshot != machinesDigest(state.Snapshot) {
		state.Operation, state.History.StaleOperation = left, !reflect.DeepEqual(state.Operation, left)
	}
	state.History.Destroying = verbOf(state.Operation.Command) == "destroy"
	migrateOperation(&state.Operation, state.Snapshot)
	return state, nil
}

func operationAt(ctx context.Context, r ports.History, commit string) (left api.Operation, known bool, _ error) {
	if commit == "" {
		return left, false, nil
	}
	text, err := r.ReadAt(ctx, commit, cluster.OperationFile)
	if err == nil {
		return left, true, decodeState(text, &left)
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, err = r.ReadAt(ctx, commit, cluster.SnapshotFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return left, false, nil // the cluster's directory has been moved since
	}
	return left, true, err
}

// EncodeOperation ties an operation to the snapshot that it is written beside.
func EncodeOperation(o api.Operation, beside api.Snapshot) ([]byte, error) {
	o.Format, o.Snapshot = api.Format, machinesDigest(beside)
	return EncodeState(o)
}

func machinesDigest(s api.Snapshot) string {
	var uuids []string
	for _, m := range s.Machines {
		uuids = append(uuids, m.UUID)
	}
	return talos.Hash([]byte(strings.Join(uuids, " ")))[:8]
}

// migrateOperation narrows what older files say of the whole cluster to the pools and nodes that it was meant for.
func migrateOperation(o *api.Operation, s api.Snapshot) {
	for name, pool := range o.Pools {
		pool.Command = cmp.Or(pool.Command, o.Command)
		o.Pools[name] = pool
	}
	words := strings.Fields(o.Command)
	// A later command has overwritten the one that asked, and so its scope, unless it has the flag or never shows it.
	if o.Reboot && (slices.Contains(words, "--reboot") || o.Command == "watch" || strings.HasPrefix(o.Command, "rollback ")) {
		for _, m := range s.Machines {
			if i := slices.Index(words, "--pool"); i < 0 || slices.Contains(words[i:], m.Pool) {
				o.Reboots = append(o.Reboots, m.Name)
			}
		}
	}
	o.Reboot = false
}

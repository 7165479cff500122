package converge

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
)

const (
	snapshotFile  = "state/snapshot.yaml"
	operationFile = "state/operation.yaml"
	stateHeader   = "# Written by kubectl pools. Do not edit.\n"
)

func (w *Workspace) readState() error {
	if err := w.readStateFile(snapshotFile, &w.Snapshot, &w.Snapshot.Format); err != nil {
		return err
	}
	slices.SortFunc(w.Snapshot.Machines, func(a, b api.SnapshotMachine) int { return cmp.Compare(a.Name, b.Name) })
	for name, pool := range w.Snapshot.Pools {
		if err := config.CompleteConditions(pool.RollingUpdate.WaitFor); err != nil {
			return damaged(snapshotFile, fmt.Errorf("pool %s: %w", name, err))
		}
	}
	if err := w.readStateFile(operationFile, &w.Operation, &w.Operation.Format); err != nil || reflect.ValueOf(w.Operation).IsZero() {
		return err
	}
	if err := w.dropStaleOperation(context.Background()); err != nil {
		return err
	}
	migrateOperation(&w.Operation, w.Snapshot)
	return nil
}

func (w *Workspace) stateText(name string) ([]byte, error) {
	if w.Repo == nil {
		return os.ReadFile(filepath.Join(w.Dir, name))
	}
	return w.Repo.ReadState(name)
}

func (w *Workspace) readStateFile(name string, into any, format *int) error {
	text, err := w.stateText(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = decodeState(text, into)
	if *format > api.Format {
		return fmt.Errorf("%s has format %d, and this release knows only %d\nhint: upgrade kubectl pools", name, *format, api.Format)
	}
	if err != nil {
		return damaged(name, err)
	}
	return nil
}

func damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged: %w\nhint: restore it with git checkout, or delete it; the machines themselves are the truth", name, cause)
}

func decodeState(text []byte, into any) error {
	var tree any
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return err
	}
	text, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// encodeState goes by way of JSON and a YAML tree, which keeps the order of the struct's fields.
func encodeState(state any) ([]byte, error) {
	text, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	var tree yaml.Node
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	useBlockStyle(&tree)
	out := bytes.NewBufferString(stateHeader)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	err = encoder.Encode(&tree)
	return out.Bytes(), err
}

func useBlockStyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		useBlockStyle(child)
	}
}

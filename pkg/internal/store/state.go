package store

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
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
)

const stateHeader = "# Written by kubectl pools. Do not edit.\n"

// State is what earlier runs have left.
type State struct {
	Snapshot  api.Snapshot
	Operation api.Operation
	History   cluster.History
}

// ReadState returns the state in today's format. Outside a repository, r is nil.
func (s Store) ReadState(ctx context.Context, r ports.Repository) (state State, err error) {
	if err := s.readStateFile(r, cluster.SnapshotFile, &state.Snapshot, &state.Snapshot.Format); err != nil {
		return state, err
	}
	slices.SortFunc(state.Snapshot.Machines, func(a, b api.SnapshotMachine) int { return cmp.Compare(a.Name, b.Name) })
	for name, pool := range state.Snapshot.Pools {
		if err := config.CompleteConditions(pool.RollingUpdate.WaitFor); err != nil {
			return state, damaged(cluster.SnapshotFile, fmt.Errorf("pool %s: %w", name, err))
		}
	}
	if err := s.readStateFile(r, cluster.OperationFile, &state.Operation, &state.Operation.Format); err != nil || reflect.ValueOf(state.Operation).IsZero() {
		return state, err
	}
	if r != nil {
		stated, _ := config.Name(s.Dir) // a broken file is reported when it is loaded
		state.History.LastRun, err = FindRun(ctx, r, cmp.Or(s.Home.Name, state.Snapshot.Cluster, stated), cluster.Run.Converges)
	}
	if err != nil {
		return state, err
	}
	return withoutStaleOperation(ctx, r, state)
}

// StateText returns a state file as it is stored.
func (s Store) StateText(r ports.Repository, name string) ([]byte, error) {
	if r == nil {
		return os.ReadFile(filepath.Join(s.Dir, name))
	}
	return r.ReadState(name)
}

func (s Store) readStateFile(r ports.Repository, name string, into any, format *int) error {
	text, err := s.StateText(r, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = decodeState(text, into)
	if *format > api.Format {
		return hint.With(fmt.Errorf("%s has format %d, and this release knows only %d", name, *format, api.Format), "upgrade kubectl pools")
	}
	if err != nil {
		return damaged(name, err)
	}
	return nil
}

func damaged(name string, cause error) error {
	return hint.With(fmt.Errorf("%s is damaged: %w", name, cause), "restore it with git checkout, or delete it; the machines themselves are the truth")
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

// EncodeState goes by way of JSON and a YAML tree, which keeps the order of the struct's fields.
func EncodeState(state any) ([]byte, error) {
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

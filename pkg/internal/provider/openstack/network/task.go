package network

import (
	"context"
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

// An amount counts resources by their names in Neutron's quota.
type amount map[string]int

// A task is one change. The same list is shown in a plan, held against the quota, and carried out.
type task struct {
	text  string
	needs amount
	do    func(context.Context) error
}

func texts(tasks []task) []string {
	var lines []string
	for _, t := range tasks {
		lines = append(lines, t.text)
	}
	return lines
}

func run(ctx context.Context, tasks []task) error {
	for _, t := range tasks {
		if err := t.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", t.text, err)
		}
	}
	return nil
}

// removal is a task whose text names the thing, for which being gone already is success.
func removal(thing string, remove func(context.Context) error) task {
	return task{text: thing, do: func(ctx context.Context) error {
		return cloud.IgnoreNotFound(remove(ctx))
	}}
}

// deleting words removals as actions.
func deleting(removals ...task) []task {
	for i := range removals {
		removals[i].text = "delete " + removals[i].text
	}
	return removals
}

package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

// The trailers of our commits.
const (
	trailerCluster = "Pools-Cluster"
	trailerCommand = "Pools-Command"
	trailerResult  = "Pools-Result"
	trailerContext = "Pools-Context"
	trailerVersion = "Pools-Version"
	trailerOffline = "Pools-Offline"
	// trailerRevision names the commit whose cluster.yaml a run went by, where that need not be the commit's own.
	trailerRevision = "Pools-Revision"
	// trailerIntent marks the commit that comes before a run's first change.
	trailerIntent = "Pools-Intent"
	// trailerDeleteLocalData marks the intent of a run that gives up data which its pools keep.
	trailerDeleteLocalData = "Pools-Delete-Local-Data"
)

// messagePrefix sets the user's words apart from the lines of the steps.
const messagePrefix = "> "

// FailurePrefix starts the line that says why a run failed.
const FailurePrefix = "Stopped by "

// A Commit is the record of one command.
type Commit struct {
	Cluster, Command, Subject, Message string
	// Files, Include and Always are those of a [repo.Change].
	Files   map[string][]byte
	Include []string
	Always  bool
	// Final keeps the commit if the remote rejects it, since machines have changed.
	Final bool

	// The rest is a run's. Its Result is unfinished in the commit before the first change.
	Result            api.Result
	Lines             []string
	Revision, Context string
	DeletesLocalData  bool
}

// Record commits and pushes. Unless the commit is Final, nothing has changed if that fails.
func (s Store) Record(ctx context.Context, r ports.Repository, c Commit) error {
	change := repo.Change{
		Files: c.Files, Include: c.Include, Always: c.Always, Undo: !c.Final,
		Subject: c.Cluster + ": " + c.Subject, Body: s.body(c), Trailers: s.trailers(c),
	}
	recorded, err := r.Record(ctx, change)
	switch {
	case c.Result == api.Unfinished:
	case recorded.Hash != "" && recorded.PushedTo != "":
		s.Report.Result(fmt.Sprintf("Recorded %s %q and pushed it to %s", recorded.Hash, change.Subject, recorded.PushedTo))
	case recorded.Hash != "":
		s.Report.Result(fmt.Sprintf("Recorded %s %q", recorded.Hash, change.Subject))
	case recorded.PushedTo != "":
		s.Report.Result("Pushed to " + recorded.PushedTo)
	}
	return err
}

func (s Store) body(c Commit) (body []string) {
	if c.Message != "" {
		for line := range strings.Lines(s.Report.Mask(c.Message)) {
			body = append(body, messagePrefix+strings.TrimRight(line, "\r\n"))
		}
		body = append(body, "")
	}
	return append(body, c.Lines...)
}

func (s Store) trailers(c Commit) (trailers []repo.Trailer) {
	add := func(applies bool, key, value string) {
		if applies {
			trailers = append(trailers, repo.Trailer{Key: key, Value: value})
		}
	}
	ended := c.Result != "" && c.Result != api.Unfinished
	add(true, trailerCluster, c.Cluster)
	add(true, trailerCommand, c.Command)
	add(c.Result == api.Unfinished, trailerIntent, "true")
	add(c.DeletesLocalData, trailerDeleteLocalData, "true")
	add(ended, trailerResult, string(c.Result))
	add(ended, trailerContext, c.Context)
	add(c.Revision != "", trailerRevision, c.Revision)
	add(s.Offline, trailerOffline, "true")
	add(true, trailerVersion, s.Version)
	return trailers
}

// FindRun returns the newest of our commits about a cluster that keep accepts, or the zero Run.
func FindRun(ctx context.Context, r ports.History, name string, keep func(cluster.Run) bool) (cluster.Run, error) {
	found, err := r.ClusterLog(ctx, name, func(c repo.Commit) bool { return keep(runOf(c)) }, 1)
	if err != nil || len(found) == 0 {
		return cluster.Run{}, err
	}
	return runOf(found[0]), nil
}

func runOf(c repo.Commit) cluster.Run {
	command := c.Trailers[trailerCommand]
	run := cluster.Run{
		Hash: c.Hash, Command: command, Revision: cmp.Or(c.Trailers[trailerRevision], c.Hash), Result: api.Result(c.Trailers[trailerResult]),
		Destroy: verbOf(command) == "destroy", Pause: verbOf(command) == "pause" || verbOf(command) == "resume",
	}
	if c.Trailers[trailerIntent] != "" {
		run.Result = api.Unfinished
	}
	return run
}

// verbOf decodes a stored command, which is all that commits and the operation keep of the kind of a run.
func verbOf(command string) string {
	verb, _, _ := strings.Cut(command, " ")
	return verb
}

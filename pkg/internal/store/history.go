package store

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
)

var stepPattern = regexp.MustCompile(`^(?:create|update|reboot|upgrade|replace|remove) (\S+): `)

// History returns the cluster's runs, newest first. With a subject, it keeps those that concern that pool or node.
func History(ctx context.Context, r ports.History, clusterName, subject string, limit int) ([]api.HistoryEntry, error) {
	entries := []api.HistoryEntry{}
	pools := nodePools{}
	// newer is the command of the result that comes just after the commit at hand.
	var newer string
	_, err := r.ClusterLog(ctx, clusterName, func(c repo.Commit) bool {
		entry := historyEntry(c)
		answered := entry.Result == api.Unfinished && newer == entry.Command
		// The phases of a rotation lie between its intent and its result.
		if c.Trailers[trailerResult] != "" {
			newer = entry.Command
		} else if entry.Result != "" || entry.Command != newer {
			newer = ""
		}
		poolOf := func(node string) string { return pools.of(ctx, r, c.Hash, clusterName, node) }
		if answered || subject != "" && !concerns(entry, subject, poolOf) {
			return false
		}
		entries = append(entries, entry)
		return true
	}, limit)
	return entries, err
}

func historyEntry(c repo.Commit) api.HistoryEntry {
	entry := api.HistoryEntry{
		Commit: c.Hash, Time: c.Time, Author: c.Author, Email: c.Email, Subject: c.Subject, Steps: []string{},
		Command: c.Trailers[trailerCommand], Result: runOf(c).Result,
		Context: c.Trailers[trailerContext], Version: c.Trailers[trailerVersion],
	}
	var message []string
	for _, line := range c.Body {
		if text, quoted := strings.CutPrefix(line, strings.TrimSpace(messagePrefix)); quoted {
			message = append(message, strings.TrimSpace(text))
		} else if cause, failed := strings.CutPrefix(line, FailurePrefix); failed {
			entry.Error = cause
		} else if stepPattern.MatchString(line) {
			entry.Steps = append(entry.Steps, line)
		}
	}
	entry.Message = strings.Join(message, "\n")
	return entry
}

func concerns(entry api.HistoryEntry, subject string, poolOf func(node string) string) bool {
	arguments := strings.FieldsFunc(entry.Command, func(r rune) bool { return r == ' ' || r == '=' })
	return slices.Contains(arguments[min(1, len(arguments)):], subject) || slices.ContainsFunc(entry.Steps, func(line string) bool {
		node := stepPattern.FindStringSubmatch(line)[1]
		return node == subject || poolOf(node) == subject
	})
}

// nodePools holds the pool that each node was in last. The name of a listed machine does not tell, nor does a shortened one.
type nodePools map[string]string

// of looks a new node up in the snapshots after and before a commit. For one that never had a machine, its name must do.
func (p nodePools) of(ctx context.Context, r ports.History, commit, clusterName, node string) string {
	for _, rev := range []string{commit, commit + "^"} {
		if pool, known := p[node]; known {
			return pool
		}
		var snapshot api.Snapshot
		if text, err := r.ReadAt(ctx, rev, cluster.SnapshotFile); err == nil && decodeState(text, &snapshot) == nil {
			for _, m := range snapshot.Machines {
				p[m.Name] = cmp.Or(p[m.Name], m.Pool)
			}
		}
	}
	if _, known := p[node]; !known {
		p[node] = ""
		if rest, ours := strings.CutPrefix(strings.TrimRight(node, "0123456789"), clusterName+"-"); ours {
			p[node] = strings.TrimSuffix(rest, "-")
		}
	}
	return p[node]
}

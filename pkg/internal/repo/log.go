package repo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A Commit is an entry of the history. Hash is in full, and no text holds control characters.
type Commit struct {
	Hash, Author, Email, Subject string
	Body                         []string
	Time                         time.Time
	Trailers                     map[string]string
}

// ClusterLog returns our commits about one cluster that keep accepts (nil accepts all), newest first, and stops reading
// once it has limit of them (0 is no limit). In a shallow clone it ends where the history does.
// The state branch comes first, and then what HEAD has from before there was one.
func (r *Repo) ClusterLog(ctx context.Context, cluster string, keep func(Commit) bool, limit int) ([]Commit, error) {
	filter := []string{"--fixed-strings", "--grep=" + ClusterTrailer + ": " + oneLine(cluster)}
	return r.log(ctx, filter, nil, func(c Commit) bool { return c.Trailers[ClusterTrailer] == cluster && (keep == nil || keep(c)) }, limit)
}

// FileLog returns the commits that have changed a file of the cluster directory, newest first.
func (r *Repo) FileLog(ctx context.Context, name string) ([]Commit, error) {
	return r.log(ctx, nil, []string{":(literal)" + r.tree.prefix + name}, nil, 0)
}

func (r *Repo) log(ctx context.Context, filter, paths []string, keep func(Commit) bool, limit int) ([]Commit, error) {
	state, err := r.stateTip(ctx)
	if err != nil {
		return nil, err
	}
	head, err := r.git.resolve(ctx, "HEAD")
	if err != nil {
		return nil, err
	}
	var commits []Commit
	var done []string
	wanted := func() bool { return limit <= 0 || len(commits) < limit }
	for _, tip := range []string{state, head} {
		if tip == "" || !wanted() {
			continue
		}
		err := r.git.walk(ctx, slices.Concat(filter, done, []string{tip}), paths, func(c Commit) bool {
			if keep == nil || keep(c) {
				commits = append(commits, c)
			}
			return wanted()
		})
		if err != nil {
			return nil, fmt.Errorf("read the history: %w", err)
		}
		done = append(done, "^"+tip)
	}
	return commits, nil
}

// plainLog starts a `git log` that the user's settings do not change, with a NUL after each commit.
func plainLog() []string {
	return []string{"log", "-z", "--no-show-signature", "--no-notes", "--no-color", "--encoding=UTF-8"}
}

// walk visits the commits that git selects, for as long as visit wants more.
// git reads a long history many times faster than go-git.
func (g database) walk(ctx context.Context, selection, paths []string, visit func(Commit) (more bool)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, input := io.Pipe()
	defer func() { _ = output.Close() }()
	go func() {
		args := slices.Concat(plainLog(), []string{"--format=%H%n%an%n%ae%n%aI%n%B"}, selection, []string{"--"}, paths)
		_ = input.CloseWithError(command{dir: g.root}.stream(ctx, input, args...))
	}()
	for records := bufio.NewReader(output); ; {
		record, err := records.ReadString(0)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		fields := strings.SplitN(strings.TrimSuffix(record, "\x00"), "\n", 5)
		if len(fields) < 5 {
			return fmt.Errorf("git log: unexpected output %.80q", record)
		}
		c := Commit{Hash: fields[0], Author: oneLine(fields[1]), Email: oneLine(fields[2])}
		c.Time, _ = time.Parse(time.RFC3339, fields[3]) // a commit with a broken date still counts
		c.Subject, c.Body, c.Trailers = parseMessage(fields[4])
		if !visit(c) {
			return nil
		}
	}
}

package repo

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func TestSyncFastForwardsAroundTheUsersWork(t *testing.T) {
	w, theirs, _ := team(t)
	r := w.open("prod")
	theirs.commit("README", "theirs\n")
	theirs.git("push")
	w.write("notes", "staged\n")
	w.git("add", "notes")
	w.write("prod/cluster.yaml", "count: 2\n")
	w.ok(r.Sync(t.Context()))
	w.equal(w.read("README"), "theirs\n")
	w.status("A  notes", " M prod/cluster.yaml")

	theirs.commit("prod/cluster.yaml", "count: 3\n")
	theirs.git("push")
	w.git("config", "merge.autoStash", "true")
	w.fails(r.Sync(t.Context()), "prod/cluster.yaml")
	w.equal(w.read("prod/cluster.yaml"), "count: 2\n")
	w.status("A  notes", " M prod/cluster.yaml")
}

func TestSyncRefuses(t *testing.T) {
	for want, arrange := range map[string]func(w, theirs tree){
		"diverged": func(w, theirs tree) {
			w.commit("a", "1")
			theirs.commit("b", "1")
			theirs.git("push")
		},
		"age.key": func(w, theirs tree) {
			w.write(".git/info/exclude", "*.key\n")
			w.write("age.key", "mine")
			theirs.commit("age.key", "theirs")
			theirs.git("push")
		},
		"merge is in progress": func(w, theirs tree) {
			theirs.commit("b", "1")
			w.git("pull", "--no-ff", "--no-commit", theirs.dir, "main")
		},
		"--offline": func(w, _ tree) { w.git("remote", "set-url", "origin", "../nowhere") },
		"bisect":    func(w, _ tree) { w.git("bisect", "start") },
		"topic lacks commits of origin/main": func(w, theirs tree) {
			w.git("switch", "-c", "topic")
			theirs.commit("prod/cluster.yaml", "count: 4\n")
			theirs.git("push")
		},
		"both have changed prod/cluster.yaml": func(w, theirs tree) {
			w.record(w.openWith("prod", Settings{Offline: true}), change("cluster.yaml", "count: 0\n"))
			theirs.commit("prod/cluster.yaml", "count: 4\n")
			theirs.git("push")
		},
		"index.lock": func(w, _ tree) { w.write(".git/index.lock", "") },
		"choose a remote": func(w, _ tree) {
			w.git("remote", "rename", "origin", "one")
			w.git("remote", "add", "two", "../remote")
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, theirs, _ := team(t)
			arrange(w, theirs)
			before := w.git("rev-parse", "HEAD")
			w.fails(w.open("prod").Sync(t.Context()), want)
			w.equal(w.git("rev-parse", "HEAD"), before)
		})
	}
}

func TestWhereCommitsGo(t *testing.T) {
	for _, tt := range []struct {
		name, want string
		setup      [][]string
	}{
		{"untracked branch", "origin/main", nil},
		{"the only remote", "hub/main", [][]string{{"remote", "rename", "origin", "hub"}}},
		{"the branch's remote", "hub/main", [][]string{{"remote", "add", "hub", "../remote"}, {"config", "branch.main.remote", "hub"}}},
		{"topic off main in a single-branch clone", "origin/topic", [][]string{{"remote", "set-branches", "origin", "main"}, {"switch", "-c", "topic", "origin/main"}}},
		{"push.default upstream", "origin/main", [][]string{{"config", "push.default", "upstream"}, {"switch", "-c", "topic", "origin/main"}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w, _, remote := team(t)
			for _, args := range tt.setup {
				w.git(args...)
			}
			r := w.open("prod")
			w.ok(r.Sync(t.Context()))
			w.equal(w.record(r, change("a", "1")).PushedTo, tt.want)
			w.equal(remote.git("rev-parse", must(r.upstream(t.Context(), w.git("branch", "--show-current"))).ref()), w.git("rev-parse", "HEAD"))
			w.ok(r.Sync(t.Context()))
			w.equal(w.record(r, change("a", "1")), Recorded{})
		})
	}
}

func TestUnbornBranchTakesTheRemotesHistory(t *testing.T) {
	_, _, remote := team(t)
	w := remote.sub("../fresh")
	r := must(Init(t.Context(), w.dir))
	w.git("remote", "add", "origin", remote.dir)
	w.write("notes", "staged\n")
	w.git("add", "notes")
	w.ok(r.Sync(t.Context()))
	w.equal(w.read("README"), "hello\n")
	w.status("A  notes")
}

func TestLockIsPerClusterAcrossWorktrees(t *testing.T) {
	w := solo(t)
	w.git("worktree", "add", "../linked")
	unexpected := func(holder string) { t.Fatalf("waiting for %s", holder) }
	unlock := must(w.open("prod").Lock(t.Context(), unexpected))
	must(w.open(".").Lock(t.Context(), unexpected))()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := w.open("../linked/prod").Lock(ctx, func(string) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("Lock() = %v", err)
	}
	var holder string
	must(w.open("prod").Lock(t.Context(), func(h string) { holder = h; unlock() }))()
	if login, _ := whoAmI(); !strings.HasPrefix(holder, login+"@") {
		t.Errorf("holder = %q", holder)
	}
	w.status()
}

func TestSilentRemoteEndsWithTheContext(t *testing.T) {
	w := solo(t)
	w.git("remote", "add", "origin", "ssh://127.0.0.1/repo")
	w.script("../ssh", `echo "$GIT_TERMINAL_PROMPT" >"$HOME/prompt"; exec sleep 600`)
	t.Setenv("GIT_SSH", w.sub("../ssh").dir)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			if said, _ := os.ReadFile(w.sub("../prompt").dir); len(said) > 0 {
				cancel()
			}
			<-time.After(lockPoll)
		}
	}()
	if err := w.open("prod").Sync(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Sync() = %v", err)
	}
	w.equal(w.read("../prompt"), "0\n")
}

package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestFirstCommit(t *testing.T) {
	home := sandbox(t)
	if _, err := Open(t.Context(), home.dir); !errors.Is(err, ErrNoRepository) {
		t.Fatalf("Open() = %v", err)
	}
	home.git("config", "--global", "init.defaultBranch", "master")
	w := home.sub("new/cluster")
	r := must(Init(t.Context(), w.dir))
	w.ok(r.Sync(t.Context()))
	if _, err := r.ReadState("state/snapshot.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("ReadState() = %v", err)
	}
	w.equal(len(must(r.log(t.Context(), nil, nil, nil, 0))), 0)
	w.equal(w.record(r, change(operationFile, "")), Recorded{})

	// git sorts the folder "state" between these two files.
	c := change("state.yaml", "a\n", "state/snapshot.yaml", "b\n", "state0", "c\n", "secrets/talos.sops.yaml", sealed)
	w.equal(w.record(r, c), Recorded{Hash: w.git("rev-parse", "--short", "main")})
	w.status()
	w.equal(string(must(r.ReadState("state/snapshot.yaml"))), "b\n")
	w.equal(w.git("log", "--format=%an <%ae>"), "Tester <tester@example.com>")
	w.equal(w.record(r, c), Recorded{})

	w.record(r, change("state/snapshot.yaml", ""))
	w.equal(w.git("ls-tree", "--name-only", "HEAD"), "secrets\nstate.yaml\nstate0")
	w.status()
	w.equal(must(Init(t.Context(), w.sub("inner").dir)).Root(), w.dir)
}

func TestOtherWorkSurvives(t *testing.T) {
	w := solo(t)
	w.commit(".gitignore", "*.key\n")
	w.write("README", "staged\n")
	w.write("prod/notes", "staged\n")
	w.git("add", "--all")
	w.write("README", "dirty\n")
	w.write("prod/age.key", "ignored\n")
	w.write("prod/untracked", "x\n")
	w.write("prod/cluster.yaml", "count: 2\n")
	w.script("shared/-a *ü.yaml", "")

	c := change("state/snapshot.yaml", "a\n")
	c.Include = []string{"cluster.yaml", "./cluster.yaml", "../shared/-a *ü.yaml", "missing.yaml"}
	w.record(w.open("prod"), c)
	w.equal(w.git("show", "--format=", "--name-only", "-z"), "prod/cluster.yaml\x00prod/state/snapshot.yaml\x00shared/-a *ü.yaml\x00")
	w.status("MM README", "A  prod/notes", "?? prod/untracked")
	w.equal(w.git("show", ":README")+w.read("README")+w.read("prod/age.key"), "stageddirty\nignored\n")
}

func TestRefusalsChangeNothing(t *testing.T) {
	w := solo(t)
	r, before := w.open("prod"), w.git("rev-parse", "HEAD")
	for _, tt := range []struct{ name, content, want string }{
		{"secrets/a.yaml", "token: clear\n", "not encrypted"},
		{"secrets/a.yaml", "added: clear\n" + sealed, "not encrypted"},
		{"secrets/a.yaml", sealed + "---\ntoken: clear\n", "not encrypted"},
		{"secrets/a.yaml", "token: clear\nsops: {mac: 'ENC[x]', encrypted_regex: ^data$}\n", "not encrypted"},
		{"state/../secrets/key.txt", "AGE-SECRET-KEY-1\n", "not encrypted"},
		{"../../outside", "x", "outside the work tree"},
		{"../.git/extra", "x", "outside the work tree"},
	} {
		_, err := r.Record(t.Context(), change("cluster.yaml", "count: 2\n", tt.name, tt.content))
		w.fails(err, tt.want)
	}
	w.status()
	w.write("prod/secrets/a.yaml", "token: clear\n")
	_, err := r.Record(t.Context(), Change{Subject: "s", Include: []string{"secrets/a.yaml"}})
	w.fails(err, "not encrypted")
	w.equal(w.git("rev-parse", "HEAD"), before)
	if strings.Contains(w.git("cat-file", "--batch-all-objects", "--batch"), "clear") {
		t.Error("an object holds a secret")
	}
	w.record(r, change("secrets/a.yaml", "note_unencrypted: x\nempty: ''\n"+sealed, "secrets/b.yaml", "crt: x\n"+sealed+"  encrypted_regex: token\n"))
}

func TestLinkedWorktreeAndSymlinks(t *testing.T) {
	first := solo(t)
	first.git("config", "extensions.worktreeConfig", "true")
	first.git("gc", "--quiet")
	first.git("worktree", "add", "-b", "topic", "../linked")
	w := first.sub("../linked")
	w.ok(os.Symlink("../shared", w.sub("prod/patches").dir))
	w.commit("shared/a.yaml", "1\n")
	w.record(w.open("prod"), change("patches/a.yaml", "2\n"))
	w.equal(w.git("show", "topic:shared/a.yaml"), "2")
	w.status()
	first.status()
	w.equal(first.git("rev-list", "--count", "main"), "1")
}

func TestCRLFCheckout(t *testing.T) {
	origin := solo(t)
	origin.git("clone", "--shared", "-c", "core.autocrlf=true", "-c", "core.safecrlf=true", ".", "../crlf")
	w := origin.sub("../crlf")
	w.git("remote", "remove", "origin")
	r, include := w.open("prod"), Change{Subject: "s", Include: []string{"cluster.yaml"}}
	w.equal(w.read("prod/cluster.yaml"), "count: 1\r\n")
	w.equal(w.record(r, include).Hash, "")
	w.equal(w.record(r, change("cluster.yaml", "count: 1\n")).Hash, "")
	w.status()
	w.record(r, change("cluster.yaml", "count: 2\r\n", "state/snapshot.yaml", "a\n"))
	w.equal(w.git("show", "HEAD:prod/cluster.yaml"), "count: 2")
	w.status()
}

func TestIdentity(t *testing.T) {
	w := solo(t)
	r := w.open("prod")
	w.write("../.gitconfig", "")
	w.record(r, change("a", "1"))
	login, _ := whoAmI()
	if email := w.git("log", "-1", "--format=%ae"); !strings.HasPrefix(email, login+"@") {
		t.Errorf("author = %s", email)
	}
	w.status()
	w.git("config", "user.useConfigOnly", "true")
	w.fails(r.Sync(t.Context()), "user.email")
}

func TestRejectedPush(t *testing.T) {
	w, _, remote := team(t)
	remote.script("hooks/pre-receive", "echo protected; exit 1")
	r := w.open("prod")
	w.write("prod/cluster.yaml", "count: 2\n")
	w.git("add", "--all")
	w.write("prod/cluster.yaml", "count: 3\n")
	w.write("prod/patch.yaml", "new\n")
	head, index := w.git("rev-parse", "HEAD"), w.git("ls-files", "--stage")

	c := change("cluster.yaml", "count: 4\n", operationFile, "op\n", "../README", "")
	c.Include, c.Undo = []string{"patch.yaml"}, true
	done, err := r.Record(t.Context(), c)
	w.fails(err, "protected", "as they were")
	w.ok(r.Sync(t.Context()))
	w.equal(done, Recorded{})
	w.equal(w.git("rev-parse", "HEAD"), head)
	w.equal(w.git("ls-files", "--stage"), index)
	w.equal(w.read("prod/cluster.yaml"), "count: 3\n")
	w.status("MM prod/cluster.yaml", "?? prod/patch.yaml")

	c.Undo = false
	done, err = r.Record(t.Context(), c)
	w.fails(err, "stays in commit "+done.Hash)
	w.equal(done.Hash, w.git("rev-parse", "--short", "HEAD"))
	w.status()

	remote.script("hooks/pre-receive", "")
	w.equal(w.record(r, c), Recorded{PushedTo: "origin/main"})
	w.equal(remote.git("rev-parse", "main"), w.git("rev-parse", "HEAD"))
	w.equal(w.record(r, c), Recorded{})
}

func TestUndoOnAnUnbornBranch(t *testing.T) {
	w := sandbox(t).sub("work")
	r := must(Init(t.Context(), w.dir))
	w.git("remote", "add", "origin", "../nowhere")
	c := change(operationFile, "op\n")
	c.Undo = true
	_, err := r.Record(t.Context(), c)
	w.fails(err, "as they were")
	w.equal(w.git("for-each-ref"), "")
	w.equal(len(must(os.ReadDir(w.dir))), 1)
	w.status()
}

func TestInterruptedRunStillCommits(t *testing.T) {
	w, _, _ := team(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	done, err := w.open("prod").Record(ctx, change("a", "1"))
	if !errors.Is(err, context.Canceled) || done.Hash == "" {
		t.Errorf("Record() = %v, %v", done, err)
	}
	w.status()
}

func TestClustersRecordAtOnce(t *testing.T) {
	w := solo(t)
	var group errgroup.Group
	for i := range 3 {
		r := must(Init(t.Context(), w.sub(fmt.Sprint("cluster", i)).dir))
		group.Go(func() error { _, err := r.Record(t.Context(), change("a", "1")); return err })
	}
	w.ok(group.Wait())
	w.equal(w.git("rev-list", "--count", "HEAD"), "4")
	w.status()
}

func TestOperationIsWrittenFirstAndDeletedLast(t *testing.T) {
	w := solo(t)
	for content, position := range map[string]int{"op": 0, "": 2} {
		files := must(w.open("prod").collect(t.Context(), change("cluster.yaml", "x", operationFile, content, "state/snapshot.yaml", "x")))
		w.equal(files[position].path, "prod/"+operationFile)
	}
}

func TestSyncFinishesAKilledRecord(t *testing.T) {
	if dir := os.Getenv("RECORD_IN"); dir != "" {
		t.Setenv("RECORDER", fmt.Sprint(os.Getpid()))
		must(must(Open(t.Context(), dir)).Record(t.Context(), change("cluster.yaml", "count: 2\n", operationFile, "op\n")))
		return
	}
	for _, tt := range []struct {
		name, edit, subject string
		status              []string
	}{
		{"untouched", "", "prod: change", nil},
		{"edited since", "count: 9\n", "edit README", []string{"MM prod/cluster.yaml", "A  prod/state/operation.yaml"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := solo(t)
			w.script(".git/hooks/post-index-change", `[ -z "$RECORDER" ] || kill -9 "$RECORDER"`)
			child := exec.Command(os.Args[0], "-test.run=^TestSyncFinishesAKilledRecord$")
			child.Env = append(os.Environ(), "RECORD_IN="+w.sub("prod").dir)
			w.equal(fmt.Sprint(child.Run()), "signal: killed")
			w.equal(w.git("log", "-1", "--format=%s"), "edit README")
			if tt.edit != "" {
				w.write("prod/cluster.yaml", tt.edit)
			}
			w.write("prod/.cluster.yaml.ABCDEFGHIJ.pools-tmp", "half")
			w.ok(w.open("prod").Sync(t.Context()))
			w.equal(w.git("log", "-1", "--format=%s"), tt.subject)
			w.status(tt.status...)
		})
	}
}

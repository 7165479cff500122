package repo

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const snapshotFile = "state/snapshot.yaml"

func intent(pairs ...string) Change {
	c := change(pairs...)
	c.Undo = true
	return c
}

func (w tree) synced(name string, s Settings) *Repo {
	w.Helper()
	r := w.openWith(name, s)
	w.ok(r.Sync(w.Context()))
	return r
}

func TestResultLandsAfterATeammatesPush(t *testing.T) {
	w, theirs, remote := team(t)
	r := w.synced("prod", Settings{})
	w.record(r, intent(operationFile, "op\n"))
	theirs.push("prod/cluster.yaml", "count: 7\n")
	theirs.push("prod/"+snapshotFile, "by hand\n")
	w.write("notes", "staged\n")
	w.git("add", "notes")
	w.write("notes", "dirty\n")
	w.write("README", "dirty\n")

	done := w.record(r, change(operationFile, "", snapshotFile, "new\n"))
	w.equal(done, Recorded{Hash: remote.git("rev-parse", "--short", "main"), PushedTo: "origin/main"})
	w.equal(w.git("rev-parse", "main~"), theirs.git("rev-parse", "HEAD"))
	w.equal(w.read("prod/cluster.yaml")+w.read("prod/"+snapshotFile)+w.git("show", ":notes"), "count: 7\nnew\nstaged")
	w.status(" M README", "AM notes")
}

func TestResultLandsWhenTheWorkTreeCannotFollow(t *testing.T) {
	for name, committed := range map[string]bool{"dirty": false, "committed": true} {
		t.Run(name, func(t *testing.T) {
			w, theirs, remote := team(t)
			var warning string
			r := w.synced("prod", Settings{Warn: func(text string) { warning = text }})
			theirs.push("README", "theirs\n")
			w.write("README", "mine\n")
			if committed {
				w.commit("README", "mine\n")
			}
			w.equal(w.record(r, change(snapshotFile, "new\n")).PushedTo, "origin/main")
			w.equal(remote.git("show", "main:README", "main:prod/"+snapshotFile), "theirs\nnew")
			w.equal(w.read("README"), "mine\n")
			w.fails(errors.New(warning), "could not follow")
			w.fails(r.Sync(t.Context()), "git pull --rebase")
			if !committed {
				w.git("restore", "README")
				w.ok(r.Sync(t.Context()))
				w.equal(w.git("rev-parse", "HEAD"), remote.git("rev-parse", "main"))
			}
		})
	}
}

func TestResultIsUndoneIfTheLockGoesDuringThePush(t *testing.T) {
	w, theirs, remote := team(t)
	l, before := w.lock(), w.git("rev-parse", "HEAD")
	must(w.try(l))
	theirs.push("prod/"+snapshotFile, "newer\n")
	w.script(".git/hooks/pre-push", "git --git-dir=../remote update-ref -d "+lockRef)
	_, err := l.repo.Record(t.Context(), change(snapshotFile, "older\n"))
	w.equal(err, errLockLost)
	w.equal(remote.git("rev-parse", "main"), theirs.git("rev-parse", "HEAD"))
	w.equal(w.git("rev-parse", "HEAD"), before)
	w.status()
}

func TestPushThatRacesTheIntent(t *testing.T) {
	for file, stale := range map[string]bool{
		"README": false, "prod/notes": false, "test/cluster.yaml": false,
		"prod/cluster.yaml": true, "prod/secrets/new.yaml": true, "prod/" + snapshotFile: true, "shared.yaml": true,
	} {
		t.Run(file, func(t *testing.T) {
			w, theirs, remote := team(t)
			theirs.push("shared.yaml", "1\n")
			r := w.synced("prod", Settings{})
			before := w.git("rev-parse", "HEAD")
			theirs.push(file, "theirs\n")
			c := intent(operationFile, "op\n")
			c.Include = []string{"../shared.yaml"}
			if _, err := r.Record(t.Context(), c); stale {
				w.fails(err, "stale", file)
				w.equal(w.git("rev-parse", "HEAD"), before)
				w.equal(remote.git("rev-parse", "main"), theirs.git("rev-parse", "HEAD"))
			} else {
				w.ok(err)
				w.equal(w.read(file), "theirs\n")
				w.equal(remote.git("rev-parse", "main"), w.git("rev-parse", "HEAD"))
			}
			w.status()
		})
	}
}

func TestOfflineCommitsAreReplayedAndSigned(t *testing.T) {
	w, theirs, remote := team(t)
	key := w.sub("../key").dir
	w.git("config", "commit.gpgSign", "yes")
	w.git("config", "gpg.format", "ssh")
	w.git("config", "user.signingKey", key)
	w.git("config", "gpg.ssh.allowedSignersFile", key+".allowed")
	w.git("config", "log.showSignature", "true")
	w.ok(os.Rename(remote.dir, remote.dir+"-away"))
	r := w.synced("prod", Settings{Offline: true})
	w.equal(must(r.RemoteLock(t.Context(), "prod")) == nil, true)
	_, err := r.Record(t.Context(), intent("cluster.yaml", "count: 2\n"))
	w.fails(err, "sign the commit")
	w.status()

	w.ok(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	w.write("../key.allowed", "tester@example.com "+w.read("../key.pub"))
	w.record(r, intent("cluster.yaml", "count: 2\n", operationFile, "op\n"))
	w.equal(w.record(r, change(operationFile, "", snapshotFile, "new\n")).PushedTo, "")
	w.git("verify-commit", "HEAD")
	w.ok(os.Rename(remote.dir+"-away", remote.dir))
	theirs.push("README", "theirs\n")

	r = w.synced("prod", Settings{})
	w.equal(w.record(r, intent()), Recorded{PushedTo: "origin/main"})
	w.equal(remote.git("rev-parse", "main~2"), theirs.git("rev-parse", "HEAD"))
	w.git("verify-commit", "HEAD", "HEAD~")
	w.equal(len(must(r.ClusterLog(t.Context(), "prod", nil, 0))), 2)
	w.status()
}

func TestDetachedShallowCheckout(t *testing.T) {
	w, theirs, remote := team(t)
	theirs.push("a", "1")
	w.git("clone", "--depth=1", "file://"+remote.dir, "../ci")
	ci := w.sub("../ci")
	ci.git("switch", "--detach")
	theirs.push("a", "2")
	r := ci.synced("prod", Settings{})
	theirs.push("a", "3")
	ci.equal(ci.record(r, change(snapshotFile, "new\n")).PushedTo, "origin/main")
	ci.equal(ci.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"), remote.git("rev-parse", "main")+"\nHEAD")
	ci.status()
	ci.fails(ci.openWith("prod", Settings{Branch: "mian"}).Sync(t.Context()), "no such branch")

	// This clone is cut off above the commit that its branch shares with main.
	theirs.git("pull")
	theirs.git("switch", "-c", "topic")
	theirs.commit("a", "4")
	theirs.git("push", "origin", "topic")
	w.git("clone", "--depth=1", "--branch=topic", "file://"+remote.dir, "../topic")
	w.sub("../topic").synced("prod", Settings{})
}

func TestBranchSettingReplacesTheDefault(t *testing.T) {
	w, theirs, _ := team(t)
	w.git("switch", "-c", "live")
	theirs.push("a", "1")
	w.equal(w.record(w.synced("prod", Settings{Branch: "live"}), change("b", "1")).PushedTo, "origin/live")
}

func TestSparseCheckout(t *testing.T) {
	w, theirs, remote := team(t)
	theirs.push("apps/a", "1")
	remote.git("config", "uploadpack.allowFilter", "true")
	w.git("clone", "--filter=blob:none", "--sparse", "file://"+remote.dir, "../sparse")
	w = w.sub("../sparse")
	w.git("sparse-checkout", "set", "--sparse-index", "prod")
	r := w.synced("prod", Settings{})
	theirs.push("apps/a", "2")
	w.record(r, intent(operationFile, "op\n"))
	w.equal(remote.git("show", "main:apps/a", "main:prod/"+operationFile), "2op")
	w.equal(string(must(r.ReadAt(t.Context(), "HEAD~2", "../apps/a"))), "1")
	if _, err := os.Stat(w.sub("apps").dir); err == nil {
		t.Error("the checkout is no longer sparse")
	}
	w.status()
}

func TestRepositoriesThatCannotBeOpened(t *testing.T) {
	home := sandbox(t)
	home.git("init", "--object-format=sha256", "sha256")
	_, err := Open(t.Context(), home.sub("sha256").dir)
	home.fails(err, "SHA-256")
	home.git("init", "newer")
	home.write("newer/.git/config", "[core]\nrepositoryFormatVersion = 1\n[extensions]\nnotInventedYet = true\n")
	_, err = Open(t.Context(), home.sub("newer").dir)
	home.fails(err, "upgrade git")
}

func TestReadAt(t *testing.T) {
	w := solo(t)
	w.ok(os.Symlink("../shared", w.sub("prod/patches").dir))
	w.write("prod/empty", "")
	w.commit("shared/a.yaml", "a\n\n")
	w.commit("prod/cluster.yaml", "count: 2\n")
	r := w.open("prod")
	for _, tt := range [][3]string{
		{"HEAD~", "cluster.yaml", "count: 1\n"}, {":/edit README", "../README", "hello\n"}, {"main", "patches/a.yaml", "a\n\n"}, {"HEAD", "empty", ""},
	} {
		w.equal(string(must(r.ReadAt(t.Context(), tt[0], tt[1]))), tt[2])
	}
	for _, name := range []string{"missing", "patches", "../../outside"} {
		_, err := r.ReadAt(t.Context(), "HEAD", name)
		w.equal(errors.Is(err, fs.ErrNotExist), true)
	}
	for _, rev := range []string{"", "--all", "nothing", "HEAD~9", "HEAD~..HEAD", "^HEAD", "HEAD:README", strings.Repeat("1", 40)} {
		_, err := r.ReadAt(t.Context(), rev, "cluster.yaml")
		w.fails(err, "not a commit")
		w.equal(errors.Is(err, fs.ErrNotExist), false)
	}
	w.equal(must(r.Abbreviate(t.Context(), "main")), w.git("rev-parse", "--short", "main"))
}

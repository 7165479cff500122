package repo

import (
	"os"
	"testing"
)

func including(names ...string) Change {
	c := intent(operationFile, "a")
	c.Include = names
	return c
}

func TestLinksOnTheWayAreCommitted(t *testing.T) {
	w, theirs, _ := team(t)
	w.write("shared/real.yaml", "a")
	w.ok(os.Symlink("real.yaml", w.sub("shared/a.yaml").dir))
	w.ok(os.Symlink("../shared", w.sub("prod/patches").dir))
	r := w.synced("prod", Settings{})
	w.record(r, including("patches/a.yaml"))
	w.status()
	theirs.git("pull")
	w.equal(theirs.read("prod/patches/a.yaml"), "a")

	w.ok(os.Symlink(w.sub("shared/real.yaml").dir, w.sub("prod/absolute.yaml").dir))
	_, err := r.Record(t.Context(), including("absolute.yaml"))
	w.fails(err, "is absolute")
}

func TestIgnoredFileIsNeitherCommittedNorLeftOut(t *testing.T) {
	w := solo(t)
	w.commit("prod/tracked.pem", "1")
	w.commit(".gitignore", "*.pem\nsecrets/\n")
	w.write("prod/tracked.pem", "2")
	w.write("prod/private.pem", "2")
	w.write("prod/secrets/a.yaml", sealed)
	_, err := w.open("prod").Record(t.Context(), including("private.pem", "tracked.pem"))
	w.fails(err, "git ignores prod/private.pem")
	w.record(w.open("prod"), including("tracked.pem", "secrets/a.yaml"))
	w.equal(w.git("show", "--format=", "--name-only"), "prod/secrets/a.yaml\nprod/state/operation.yaml\nprod/tracked.pem")
}

func TestFileInASubmodule(t *testing.T) {
	w, theirs, _ := team(t)
	w.git("config", "--global", "protocol.file.allow", "always")
	w.git("clone", "--bare", ".", "../library")
	w.git("submodule", "add", w.sub("../library").dir, "shared")
	w.ok(os.Symlink("../shared", w.sub("prod/patches").dir))
	r, shared := w.synced("prod", Settings{}), w.sub("shared")
	refused := func(why string) {
		t.Helper()
		_, err := r.Record(t.Context(), including("../shared/README"))
		w.fails(err, why)
	}
	refused("a fresh clone would differ")
	w.git("commit", "-m", "Add the submodule")
	w.record(r, including("../shared/README", "patches/README"))
	w.record(r, change(operationFile, ""))

	// A clone that has never heard of it, as watch's, gets it when it needs it.
	follower := theirs.synced("prod", Settings{Command: "watch"})
	w.equal(string(must(follower.ReadAt(t.Context(), "HEAD", "patches/README"))), "hello\n")

	shared.write("README", "new\n")
	refused("a fresh clone would differ")
	shared.git("commit", "-am", "Edit")
	refused("a fresh clone would differ")
	w.git("commit", "-am", "Move the submodule")
	refused("push the submodule's commits")
	shared.git("push")
	w.record(r, including("../shared/README"))
	w.ok(follower.Sync(t.Context()))
	w.equal(string(must(follower.ReadAt(t.Context(), "HEAD", "patches/README"))), "new\n")
}

package repo

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const sealed = "token: ENC[AES256_GCM,data:eA==]\nsops:\n  mac: ENC[AES256_GCM,data:eA==]\n"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A tree is a directory in which a test plays the user.
type tree struct {
	*testing.T
	dir string
}

// sandbox returns a directory in no repository, for a user whose only git setting is an identity.
func sandbox(t *testing.T) tree {
	if testing.Short() {
		t.Skip("it runs the real git many times; make test-lab runs it")
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "EMAIL" {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	home := tree{t, must(filepath.EvalSymlinks(t.TempDir()))}
	t.Setenv("HOME", home.dir)
	t.Setenv("XDG_CONFIG_HOME", home.dir)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(home.dir))
	home.write(".gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n")
	return home
}

// solo returns a repository with one commit and no remote.
func solo(t *testing.T) tree {
	home := sandbox(t)
	home.git("init", "work")
	w := home.sub("work")
	w.write("prod/cluster.yaml", "count: 1\n")
	w.commit("README", "hello\n")
	return w
}

// team returns two clones and their remote.
func team(t *testing.T) (mine, theirs, remote tree) {
	mine = solo(t)
	mine.git("clone", "--bare", ".", "../remote")
	mine.git("remote", "add", "origin", mine.sub("../remote").dir)
	mine.git("fetch")
	mine.git("clone", "../remote", "../theirs")
	return mine, mine.sub("../theirs"), mine.sub("../remote")
}

func (w tree) sub(name string) tree { return tree{w.T, filepath.Join(w.dir, name)} }

func (w tree) open(name string) *Repo { return must(Open(w.Context(), w.sub(name).dir)) }

func (w tree) openWith(name string, s Settings) *Repo {
	r := w.open(name)
	r.Configure(s)
	return r
}

// push commits a file and pushes it.
func (w tree) push(name, content string) {
	w.git("pull", "--quiet", "--ff-only")
	w.commit(name, content)
	w.git("push")
}

func (w tree) git(args ...string) string { w.Helper(); return w.pipe("", args...) }

func (w tree) pipe(stdin string, args ...string) string {
	w.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = w.dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("git %v: %v\n%s%s", args, err, out, &stderr)
	}
	return strings.TrimRight(string(out), "\n")
}

func (w tree) write(name, content string) {
	w.Helper()
	path := w.sub(name).dir
	w.ok(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

func (w tree) read(name string) string { return string(must(os.ReadFile(w.sub(name).dir))) }

func (w tree) script(name, body string) {
	w.write(name, "#!/bin/sh\n"+body+"\n")
	w.ok(os.Chmod(w.sub(name).dir, 0o755))
}

func (w tree) commit(name, content string) {
	w.write(name, content)
	w.git("add", "--all")
	w.git("commit", "-m", "edit "+name)
}

func (w tree) record(r *Repo, c Change) Recorded {
	w.Helper()
	done, err := r.Record(w.Context(), c)
	w.ok(err)
	return done
}

func (w tree) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w tree) equal(got, want any) {
	w.Helper()
	if got != want {
		w.Errorf("got  %q\nwant %q", got, want)
	}
}

func (w tree) fails(err error, parts ...string) {
	w.Helper()
	for _, part := range append(parts, "\nhint: ") {
		if err == nil || !strings.Contains(err.Error(), part) {
			w.Fatalf("error lacks %q: %v", part, err)
		}
	}
}

// status checks the repository's soundness and its short status.
func (w tree) status(want ...string) {
	w.Helper()
	w.git("fsck", "--strict")
	w.equal(w.git("status", "--porcelain", "--untracked-files=all"), strings.Join(want, "\n"))
}

// change writes each name with the content that follows it, where "" deletes.
func change(pairs ...string) Change {
	c := Change{Subject: "prod: change", Trailers: []Trailer{{ClusterTrailer, "prod"}}, Files: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		c.Files[pairs[i]] = nil
		if pairs[i+1] != "" {
			c.Files[pairs[i]] = []byte(pairs[i+1])
		}
	}
	return c
}

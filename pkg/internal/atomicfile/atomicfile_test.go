//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A tree maps paths to contents, or to "-> TARGET" for a link.
type tree map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func enter(t *testing.T, files tree) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, link := strings.CutPrefix(content, "-> "); link {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func expect(t *testing.T, want tree) {
	t.Helper()
	got := tree{}
	must(t, filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if target, err := os.Readlink(name); err == nil {
			got[name] = "-> " + target
			return nil
		}
		content, err := os.ReadFile(name)
		got[name] = string(content)
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("files (-want +got):\n%s", diff)
	}
}

func TestWriteReachesTheFileThatIsMeant(t *testing.T) {
	long := strings.Repeat("é", 127)
	for title, c := range map[string]struct {
		before        tree
		name, written string
	}{
		"new":              {tree{}, "a", "a"},
		"new folders":      {tree{}, "x/y/a", "x/y/a"},
		"existing":         {tree{"a": "old"}, "a", "a"},
		"longest name":     {tree{}, long, long},
		"links":            {tree{"a": "-> x/b", "x/b": "-> c", "x/c": "old"}, "a", "x/c"},
		"dangling link":    {tree{"x/a": "-> ../y/b"}, "x/a", "y/b"},
		"dangling folder":  {tree{"x": "-> y/z"}, "x/a", "y/z/a"},
		"upward of a link": {tree{"x": "-> y/z", "y/z/b": "other"}, "x/../a", "y/a"},
		"behind two links": {tree{"x": "-> y/z", "y/z/a": "-> ../b"}, "x/a", "y/b"},
	} {
		t.Run(title, func(t *testing.T) {
			enter(t, c.before)
			must(t, Write(c.name, []byte("new"), Usual))
			c.before[c.written] = "new"
			expect(t, c.before)
		})
	}
}

func TestModes(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	for _, c := range []struct {
		access       Access
		before, want fs.FileMode
	}{{Usual, 0, 0o640}, {Usual, 0o775, 0o775}, {Usual, 0o600, 0o600}, {Private, 0, 0o600}, {Private, 0o644, 0o600}} {
		enter(t, nil)
		if c.before != 0 {
			must(t, errors.Join(os.WriteFile("a", nil, 0o600), os.Chmod("a", c.before)))
		}
		must(t, Write("a", nil, c.access))
		info, err := os.Stat("a")
		must(t, err)
		if info.Mode() != c.want {
			t.Errorf("%+v: the mode is %v", c, info.Mode())
		}
	}
}

func TestAFileOfAnotherStaysTheirs(t *testing.T) {
	enter(t, tree{"a": "old"})
	if os.Geteuid() != 0 {
		must(t, os.Chmod("a", 0o444))
		if err := Write("a", nil, Usual); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("a read-only file gives %v", err)
		}
		expect(t, tree{"a": "old"})
		return
	}
	must(t, os.Chown("a", 12, 34))
	must(t, Write("a", nil, Private))
	var stat syscall.Stat_t
	must(t, syscall.Stat("a", &stat))
	if stat.Uid != 12 || stat.Gid != 34 {
		t.Errorf("the owner is %d:%d", stat.Uid, stat.Gid)
	}
}

func TestAFailureChangesNothing(t *testing.T) {
	before := tree{"a": "old", "folder/b": "old", "loop": "-> loop"}
	enter(t, before)
	for _, name := range []string{"folder", "loop", "a/below"} {
		if err := WriteAll(File{Name: "a"}, File{Name: "new"}, File{Name: name}); err == nil || !strings.HasPrefix(err.Error(), "write "+name+": ") {
			t.Errorf("%s gives %v", name, err)
		}
	}
	if err := Create("a", nil, Usual); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create gives %v", err)
	}
	err := Stream("a", Usual, func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, io.ErrUnexpectedEOF)
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("Stream gives %v", err)
	}
	expect(t, before)
}

func TestFreshFollowsNoLink(t *testing.T) {
	enter(t, tree{"a": "-> b", "b": "other"})
	must(t, Write("a", []byte("new"), Fresh))
	expect(t, tree{"a": "new", "b": "other"})
}

func TestCreate(t *testing.T) {
	enter(t, nil)
	must(t, Create("x/a", []byte("new"), Private))
	expect(t, tree{"x/a": "new"})
}

func TestAPipeIsWrittenAndStays(t *testing.T) {
	enter(t, nil)
	must(t, syscall.Mkfifo("pipe", 0o644))
	pipe, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer pipe.Close()
	must(t, Write("pipe", []byte("new"), Private))
	if got, err := io.ReadAll(pipe); string(got) != "new" {
		t.Errorf("the reader got %q, %v", got, err)
	}
}

func TestSweepRemovesOnlyTheDraftsOfItsFile(t *testing.T) {
	enter(t, tree{"a": "old", ".a.swp": "editor"})
	_, err := prepare("a", Usual, writing(nil))
	must(t, err)
	other, err := prepare("a.b", Usual, writing(nil))
	must(t, err)
	Sweep("a")
	expect(t, tree{"a": "old", ".a.swp": "editor", other.path: ""})
}

// Package formattest is what the tests of the importers share.
package formattest

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
	"github.com/kubectl-pools/kubectl-pools/state"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Must returns the value, or panics with the error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A Result is a conversion, as far as it got.
type Result struct {
	*convert.Draft
	// Output is the draft as YAML, and Said its notes, each on a line.
	Output, Said string
	Err          error
}

// Convert has a format convert files that were read into d.
func Convert(t *testing.T, format convert.Format, d *convert.Draft, files ...*convert.File) Result {
	t.Helper()
	for _, f := range files {
		if !format.Recognises(f) {
			t.Fatalf("%s is not recognised (%v):\n%s", f.Name, f.Unreadable, f.Text)
		}
	}
	err := format.Convert(d, files)
	if err == nil {
		err = d.Finish()
	}
	return Result{d, string(Must(d.Text())), strings.Join(d.Notes, "\n") + "\n", err}
}

// An Importer converts sources of one format, each as a file called Name, for the provider that the user has named.
type Importer struct {
	Format         convert.Format
	Name, Provider string
}

// Try converts sources that may have mistakes.
func (im Importer) Try(t *testing.T, sources ...string) Result {
	t.Helper()
	d := convert.NewDraft()
	d.Provider = im.Provider
	var files []*convert.File
	for _, source := range sources {
		files = append(files, Must(d.Read(im.Name, strings.NewReader(source))))
	}
	return Convert(t, im.Format, d, files...)
}

// Import converts sources that have none.
func (im Importer) Import(t *testing.T, sources ...string) Result {
	t.Helper()
	r := im.Try(t, sources...)
	if r.Err != nil {
		t.Fatal(r.Err)
	}
	return r
}

// Expect looks for each text, or for its absence if it starts with "!", in the draft on one line and its notes, or else
// in "error: " and the error. The password hunter2 must never show.
func (r Result) Expect(t *testing.T, wants ...string) {
	t.Helper()
	got := strings.Join(strings.Fields(r.Output), " ") + "\n" + r.Said
	if r.Err != nil {
		got = "error: " + r.Err.Error()
	}
	for _, want := range append(wants, "!hunter2") {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

// Golden compares the draft and its notes with a file, which -update rewrites.
func (r Result) Golden(t *testing.T, path string) {
	t.Helper()
	got := r.Output + "---\n" + r.Said
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got != string(Must(os.ReadFile(path))) {
		t.Errorf("differs from %s:\n%s", path, got)
	}
}

// OnWindows returns a source with a BOM, CRLF and trailing spaces.
func OnWindows(source string) string { return "\ufeff" + strings.ReplaceAll(source, "\n", "  \r\n") }

// ExpectSameObjects checks that Kubernetes objects give one draft however they are spelt. Anchored is clean with anchors.
func (im Importer) ExpectSameObjects(t *testing.T, clean, anchored string) {
	t.Helper()
	documents := strings.Split(clean, "---\n")
	items := make([]any, len(documents))
	for i, document := range documents {
		if err := yaml.Unmarshal([]byte(document), &items[i]); err != nil {
			t.Fatal(err)
		}
	}
	list := string(Must(json.MarshalIndent(map[string]any{"apiVersion": "v1", "kind": "List", "items": items}, "", "    ")))
	want := im.Import(t, clean).Output
	for name, sources := range map[string][]string{
		"on Windows":     {OnWindows(clean)},
		"quoted numbers": {regexp.MustCompile(`: (\d+)([\n,}])`).ReplaceAllString(clean, `: "$1"$2`)},
		"a List in JSON": {list},
		"flow style":     {regexp.MustCompile(`"(\w+)":`).ReplaceAllString(list, "$1:")},
		"anchors":        {anchored},
		"several files":  documents,
		"empty document": {"---\n" + clean + "---\n"},
	} {
		if sources[0] == clean {
			t.Errorf("%s: the spelling is the clean one", name)
		}
		if got := im.Import(t, sources...).Output; got != want {
			t.Errorf("%s: got:\n%s\nwant:\n%s", name, got, want)
		}
	}
}

// ExpectKeysExist checks that each counterpart ends in a key of cluster.yaml, unless it is a command.
func ExpectKeysExist(t *testing.T, tables ...convert.Counterparts) {
	t.Helper()
	for _, table := range tables {
		for _, ours := range table {
			for key := range strings.SplitSeq(ours[strings.LastIndex(ours, " ")+1:], ".") {
				if !strings.HasSuffix(ours, "`") && !strings.Contains(state.Schema, `"`+key+`":`) {
					t.Errorf("%q: cluster.yaml has no key %s", ours, key)
				}
			}
		}
	}
}

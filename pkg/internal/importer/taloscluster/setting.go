package taloscluster

import (
	"iter"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// A statement is what one file says of a key.
type statement struct {
	convert.Value
	file *convert.File
}

// takeEmpty counts a key without content as read, for those whose presence says something.
func (st statement) takeEmpty() {
	for range st.Entries() {
		return
	}
	st.Ignore()
}

// A setting is one key in all of a cluster's files, which is never none. Mappings merge, null counts as not set, and
// anything else may be in one file only.
type setting []statement

func (s setting) get(keys ...string) setting {
	below := make(setting, len(s))
	for i, st := range s {
		below[i] = statement{st.Get(keys...), st.file}
	}
	return below
}

func (s setting) exists() bool { return slices.ContainsFunc(s, statement.Exists) }

func (s setting) stated() bool { return slices.ContainsFunc(s, statement.Stated) }

// first returns the statement that messages point to.
func (s setting) first() statement { return s[max(0, slices.IndexFunc(s, statement.Exists))] }

// only is first for a value that does not merge.
func (s setting) only() statement {
	first := s.first()
	for _, st := range s {
		if st.Exists() && st != first {
			st.Fail("%s sets %s too; keep one of the two", first.file.Name, first.Path())
		}
	}
	return first
}

func (s setting) text() string { return s.only().Text() }

func (s setting) texts() []string { return s.only().Texts() }

// number returns nil if there is none.
func (s setting) number() *int {
	if !s.exists() {
		return nil
	}
	n := s.only().Int()
	return &n
}

// entries yields the keys of all files in order, each once.
func (s setting) entries() iter.Seq2[string, setting] {
	return func(yield func(string, setting) bool) {
		seen := map[string]bool{}
		for _, st := range s {
			st.takeEmpty()
			for key := range st.Entries() {
				if !seen[key] && !yield(key, s.get(key)) {
					return
				}
				seen[key] = true
			}
		}
	}
}

func (s setting) drop(reason string) {
	for _, st := range s {
		st.Drop(reason)
	}
}

func (s setting) dropKeys(reason string, keys ...string) {
	for _, key := range keys {
		s.get(key).drop(reason)
	}
}

// or returns an override, or else what it would override.
func (s setting) or(inherited setting) setting {
	if !s.exists() {
		return inherited
	}
	for _, st := range inherited {
		st.Ignore()
	}
	return s
}

package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/getsops/sops/v3"
	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const maxScratchSize = 4 << 20

// A Scratch is a private copy of the credentials in clear, for an editor to work on.
type Scratch struct {
	Path string
	hide func(...string)
	text []byte
	base sops.TreeBranch
}

// NewScratch writes a [Scratch] outside the repository, in memory where the system offers that.
// Every value that passes through it is given to hide. The caller must close it.
func (s Store) NewScratch(hide func(...string)) (*Scratch, error) {
	doc, err := s.openCredentials()
	if err != nil {
		return nil, err
	}
	if len(doc.tree.Branches) != 1 {
		return nil, hint.With(fmt.Errorf("edit %s: it holds several YAML documents", CredentialsFile), "join them with `sops edit %s`", CredentialsFile)
	}
	hide(slices.Collect(maps.Values(doc.values()))...)
	scratch := &Scratch{hide: hide, base: doc.tree.Branches[0]}
	if len(scratch.base) > 0 {
		format, err := s.format()
		if err != nil {
			return nil, err
		}
		if scratch.text, err = format.EmitPlainFile(doc.tree.Branches); err != nil {
			return nil, damaged(CredentialsFile, "it cannot be written as YAML")
		}
	}
	dir, err := s.privateDir()
	if err != nil {
		return nil, err
	}
	scratch.Path = filepath.Join(dir, "credentials.yaml")
	if err := atomicfile.Write(scratch.Path, scratch.text, atomicfile.Private); err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return scratch, nil
}

func (s Store) privateDir() (string, error) {
	for _, parent := range []string{"/dev/shm", os.Getenv("XDG_RUNTIME_DIR"), os.TempDir()} {
		parent, err := filepath.EvalSymlinks(parent)
		if inside, _ := filepath.Rel(s.Root, parent); err != nil || !filepath.IsAbs(parent) || filepath.IsLocal(inside) {
			continue
		}
		if dir, err := os.MkdirTemp(parent, "kubectl-pools-"); err == nil {
			return dir, nil
		}
	}
	return "", hint.With(errors.New("make a private folder: there is no temporary directory outside the repository"), "set TMPDIR to one that you can write")
}

// Close removes the copy, and whatever the editor left beside it.
func (s *Scratch) Close() error { return os.RemoveAll(filepath.Dir(s.Path)) }

// Read returns the edit that the copy holds, or nil if it is as it was.
func (s *Scratch) Read() (*Edit, error) {
	file, err := os.Open(s.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxScratchSize+1))
	switch {
	case err != nil || bytes.Equal(text, s.text):
		return nil, err
	case len(text) > maxScratchSize:
		return nil, errors.New("the edited credentials are over 4 MiB, which is the limit")
	}
	edited, err := parseEdited(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	flatten(values, nil, edited)
	s.hide(slices.Collect(maps.Values(values))...)
	return &Edit{base: s.base, edited: edited}, nil
}

var lineNumber = regexp.MustCompile(`\bline \d+`)

// parseEdited passes on only the line of a YAML error, since the rest may quote a value.
func parseEdited(text []byte) (sops.TreeBranch, error) {
	branches, err := defaultFormat().LoadPlainFile(text)
	switch {
	case errors.Is(err, io.EOF), err == nil && len(branches) == 0:
		return nil, hint.With(errors.New("the edited credentials are empty"), "to remove them all, leave {} in the file")
	case err != nil:
		where := lineNumber.FindString(err.Error())
		if where != "" {
			where = " near " + where
		}
		return nil, hint.With(fmt.Errorf("the edited credentials are not a valid YAML mapping%s", where), "check the indentation, give each key once, and put values with special characters in quotes")
	case len(branches) > 1 || defaultFormat().HasSopsTopLevelKey(branches[0]):
		return nil, hint.With(errors.New("the edited credentials have a second YAML document, or the key sops"), "keep to one document, and leave that key to SOPS")
	}
	var tree yaml.Node
	if yaml.Unmarshal(text, &tree) != nil || !quoteLookalikes(&tree) {
		return branches[0], nil
	}
	if text, err = yaml.Marshal(&tree); err != nil {
		return nil, hint.With(errors.New("the edited credentials have a value that only looks like a number"), "put it in quotes")
	}
	return parseEdited(text)
}

// quoteLookalikes makes text of the values that YAML would respell, such as the password 0123, and reports whether there were any.
func quoteLookalikes(node *yaml.Node) (found bool) {
	var value any
	if node.Kind == yaml.ScalarNode && node.Style == 0 && node.Decode(&value) == nil && value != nil && fmt.Sprint(value) != node.Value {
		node.Tag, node.Style, found = "!!str", yaml.DoubleQuotedStyle, true
	}
	for _, child := range node.Content {
		found = quoteLookalikes(child) || found
	}
	return found
}

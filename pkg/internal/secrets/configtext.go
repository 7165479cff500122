package secrets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/config"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A configText is the governing [ConfigFile] while it is edited. SOPS itself judges each edit.
type configText struct {
	path   string
	name   string // from the cluster directory
	below  string // the cluster directory, from the folder of path
	loaded string
	text   string
	commit bool
}

func (s Store) readConfig() (*configText, error) {
	if _, err := s.rule(TalosFile); err != nil {
		return nil, err
	}
	path, dir, err := s.findConfig()
	if err != nil {
		return nil, err
	}
	text, readErr := os.ReadFile(path)
	name, nameErr := filepath.Rel(dir, path)
	below, belowErr := filepath.Rel(filepath.Dir(path), dir)
	return &configText{path: path, name: filepath.ToSlash(name), below: below, loaded: string(text), text: string(text)}, errors.Join(readErr, nameErr, belowErr)
}

// subject is a file of the cluster as path_regex sees it.
func (c *configText) subject(name string) string {
	return filepath.Join(c.below, filepath.FromSlash(name))
}

// groups returns the keys that text would give to a file of the cluster.
func (c *configText) groups(text, name string) ([]sops.KeyGroup, error) {
	// SOPS reads its rules from files only.
	dir, err := os.MkdirTemp("", "sops-rules-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file := filepath.Join(dir, ConfigFile)
	if err := atomicfile.Write(file, []byte(text), atomicfile.Private); err != nil {
		return nil, err
	}
	rule, err := config.LoadCreationRuleForFile(file, c.subject(name), nil)
	if err != nil || rule == nil {
		return nil, hint.With(fmt.Errorf("find the rule for %s: %w", name, errors.Join(errNoRule, err)), "add one whose path_regex matches that file, as %s does the secrets, to %s", secretsPattern, c.path)
	}
	return rule.KeyGroups, nil
}

func (c *configText) add(name string, recipient Recipient) error {
	groups, err := c.groups(c.text, name)
	if err != nil || slices.Contains(recipientsOf(groups), recipient) {
		return err
	}
	if len(groups) > 1 {
		return errManyGroups
	}
	want := append(recipientsOf(groups), recipient)
	slices.Sort(want)
	return c.accept(withRecipient(c.text, c.subject(name), recipient), name, want)
}

func (c *configText) remove(name string, recipient Recipient) error {
	groups, err := c.groups(c.text, name)
	if err != nil || !slices.Contains(recipientsOf(groups), recipient) {
		return err
	}
	for _, group := range groups {
		if slices.Equal(recipientsOf([]sops.KeyGroup{group}), []Recipient{recipient}) {
			return lastRecipient("the rule for " + name)
		}
	}
	return c.accept(withoutRecipient(c.text, c.subject(name), recipient), name, except(recipientsOf(groups), recipient))
}

func (c *configText) accept(text, name string, want []Recipient) error {
	if groups, err := c.groups(text, name); err != nil || !slices.Equal(recipientsOf(groups), want) {
		return fmt.Errorf("change %s: its rule for %s is laid out in a way that cannot be edited safely\n%s", c.path, name, byHand)
	}
	c.text, c.commit = text, true
	return nil
}

// alsoAffected returns the directories of the other clusters whose rule the edits have changed.
func (c *configText) alsoAffected(own Store) (dirs []string) {
	if c.text == c.loaded {
		return nil
	}
	_ = filepath.WalkDir(filepath.Dir(c.path), func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if entry.Name() == ".git" {
			return fs.SkipDir
		}
		store := Store{Dir: dir, Root: own.Root}
		if _, err := os.Stat(store.path(TalosFile)); err != nil {
			return nil
		}
		if other, err := store.readConfig(); err == nil && other.path == c.path && other.below != c.below {
			before, _ := other.groups(c.loaded, TalosFile)
			if after, _ := other.groups(c.text, TalosFile); !slices.Equal(recipientsOf(before), recipientsOf(after)) {
				dirs = append(dirs, dir)
			}
		}
		return nil
	})
	return dirs
}

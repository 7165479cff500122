package secrets

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/stores/yaml"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// errNoRule means that nothing says for whom a file is to be encrypted.
var errNoRule = errors.New("no creation rule names its recipients")

// findConfig returns the nearest ConfigFile, or "", and Dir in the same spelling.
// SOPS's own search would climb out of the repository.
func (s Store) findConfig() (file, dir string, err error) {
	if dir, err = filepath.Abs(s.Dir); err != nil {
		return "", "", err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	root, _ := os.Stat(s.Root) // without a root, only Dir is searched
	for at := dir; ; at = filepath.Dir(at) {
		file = filepath.Join(at, ConfigFile)
		if _, err := os.Stat(file); err == nil {
			return file, dir, nil
		}
		here, _ := os.Stat(at)
		if root == nil || os.SameFile(here, root) || at == filepath.Dir(at) {
			return "", dir, nil
		}
	}
}

// rule returns the creation rule for a new file.
func (s Store) rule(name string) (*config.Config, error) {
	file, dir, err := s.findConfig()
	if err != nil {
		return nil, err
	}
	if file == "" {
		return nil, hint.With(fmt.Errorf("encrypt %s: %w", name, errNoRule), "restore %s, or write one with your age recipient under creation_rules", s.path(ConfigFile))
	}
	rule, err := config.LoadCreationRuleForFile(file, filepath.Join(dir, filepath.FromSlash(name)), nil)
	// SOPS has no error value for this case.
	if err != nil && err.Error() != "error loading config: no matching creation rules found" {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	if rule == nil || !slices.ContainsFunc(rule.KeyGroups, func(g sops.KeyGroup) bool { return len(g) > 0 }) {
		return nil, hint.With(fmt.Errorf("encrypt %s: %w", name, errNoRule), "add a rule for %s with your age recipient to %s", secretsPattern, file)
	}
	return rule, nil
}

// format lays a file out as the sops program would, so that neither reindents the other's work.
func (s Store) format() (*yaml.Store, error) {
	file, _, err := s.findConfig()
	if err != nil || file == "" {
		return defaultFormat(), err
	}
	stores, err := config.LoadStoresConfig(file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", file, err)
	}
	return yaml.NewStore(&stores.YAML), nil
}

// checkNamed refuses to write to a file that a revert or a merge has given a recipient whom its rule does not name.
func (s Store) checkNamed(doc *document) error {
	rule, err := s.rule(doc.name)
	if err != nil {
		return err
	}
	return onlyNamed(doc, rule.KeyGroups)
}

func onlyNamed(doc *document, named []sops.KeyGroup) error {
	if unnamed := except(recipientsOf(doc.tree.Metadata.KeyGroups), recipientsOf(named)...); len(unnamed) > 0 {
		return hint.With(fmt.Errorf("%s has a recipient whom %s does not name: %s", doc.name, ConfigFile, unnamed[0]),
			"nothing was changed; `kubectl pools secrets rotate` takes them off, or if they are to stay, add them to %s", ConfigFile)
	}
	return nil
}

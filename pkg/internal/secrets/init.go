package secrets

import (
	"errors"
	"fmt"
	"os"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// secretsPattern matches our files from whichever directory sops is run in.
const secretsPattern = `\.sops\.yaml$`

const configTemplate = `# Who can decrypt this cluster's secrets. Change it with "kubectl pools secrets add-recipient RECIPIENT"
# and "remove-recipient", or edit it and run "kubectl pools secrets rotate".
creation_rules:
  - path_regex: ` + secretsPattern + `
    key_groups:
      - age:
          - %s
`

// Init returns the files of a new cluster: [TalosFile] holding identity, and [ConfigFile], new or with
// one more rule, unless one already has a rule for it. If that needs an age key and the user has none,
// Init makes one where SOPS looks for it and returns its path as newKey, even if it fails afterwards.
func (s Store) Init(identity []byte) (files map[string][]byte, newKey string, err error) {
	if _, err := os.Lstat(s.path(TalosFile)); err == nil {
		return nil, "", hint.With(fmt.Errorf("%s already holds a cluster's identity", s.path(TalosFile)), "give a new cluster a directory of its own")
	}
	branches, err := defaultFormat().LoadPlainFile(identity)
	if err != nil || len(branches) != 1 || len(branches[0]) == 0 || defaultFormat().HasSopsTopLevelKey(branches[0]) {
		return nil, "", hint.With(errors.New("the cluster's identity is not one plain YAML mapping"), "give the output of `talosctl gen secrets`, not encrypted")
	}

	files = map[string][]byte{}
	format := defaultFormat()
	rule, err := s.rule(TalosFile)
	_, absent := os.Lstat(s.path(ConfigFile))
	if errors.Is(err, errNoRule) {
		noRule := err
		var recipient string
		if recipient, newKey, err = ensureAgeKey(); err != nil {
			return nil, "", err
		}
		if absent != nil {
			files[ConfigFile] = fmt.Appendf(nil, configTemplate, recipient)
		} else if files[ConfigFile] = s.withOwnRule(recipient); files[ConfigFile] == nil {
			return nil, newKey, noRule
		}
		rule = &config.Config{KeyGroups: []sops.KeyGroup{{&age.MasterKey{Recipient: recipient}}}}
	}
	if err == nil && (absent == nil || files[ConfigFile] == nil) {
		format, err = s.format()
	}
	if err != nil {
		return nil, newKey, err
	}

	doc, err := newDocument(TalosFile, branches, rule)
	if err != nil {
		return nil, newKey, err
	}
	if files[TalosFile], _, err = doc.seal(format); err != nil {
		return nil, newKey, err
	}
	return files, newKey, nil
}

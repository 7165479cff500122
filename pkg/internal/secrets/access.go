package secrets

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/keys"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const historyWarning = "a removed key still opens the old files in git history; `kubectl pools secrets offboard RECIPIENT` with that key makes what they hold useless"

const byHand = "hint: edit " + ConfigFile + " yourself, then run `kubectl pools secrets rotate`"

// AddRecipient lets recipient open every secrets file, and names it in [ConfigFile].
// The keys of a service, such as KMS, are not touched, so it need not be reachable.
func (s Store) AddRecipient(recipient Recipient) (Change, error) {
	return s.changeAccess(false, func(doc *document, config *configText) (bool, error) {
		groups := doc.tree.Metadata.KeyGroups
		if err := config.add(doc.name, recipient); err != nil || slices.Contains(recipientsOf(groups), recipient) {
			return false, err
		}
		if len(groups) > 1 {
			return false, errManyGroups
		}
		key := &age.MasterKey{Recipient: string(recipient)}
		groups[0] = append(groups[0], key)
		// An older version of the file may be restored after they have left, so they must not learn its data key.
		if !slices.ContainsFunc(groups[0], func(key keys.MasterKey) bool { return key.TypeToIdentifier() != age.KeyTypeIdentifier }) {
			return true, doc.renewDataKey()
		}
		if err := key.Encrypt(doc.dataKey); err != nil {
			return false, fmt.Errorf("encrypt %s for the new recipient: %w", doc.name, err)
		}
		return true, nil
	})
}

var errManyGroups = errors.New("add the recipient: there are several key groups, and only you know which it belongs in\n" + byHand)

// RemoveRecipient takes recipient out of [ConfigFile] and every secrets file, which get new data keys.
// Without ownToo it refuses a key of the user's.
func (s Store) RemoveRecipient(recipient Recipient, ownToo bool) (Change, error) {
	c, err := s.changeAccess(ownToo, func(doc *document, config *configText) (bool, error) {
		held, err := doc.remove(recipient, ownToo, config)
		if err != nil || !held {
			return false, err
		}
		return true, doc.renewDataKey()
	})
	if err == nil && len(c.Files) == 0 {
		return Change{}, hint.With(fmt.Errorf("%s is not a recipient of this cluster", recipient), "kubectl pools secrets recipients lists those that are")
	}
	return c, err
}

// remove reports whether the document had the recipient.
func (d *document) remove(recipient Recipient, ownToo bool, config *configText) (held bool, _ error) {
	isIt := func(key keys.MasterKey) bool { return recipientOf(key.ToString()) == recipient }
	groups := d.tree.Metadata.KeyGroups
	held = slices.Contains(recipientsOf(groups), recipient)
	for i, group := range groups {
		groups[i] = slices.DeleteFunc(slices.Clone(group), isIt)
		if len(groups[i]) == 0 {
			return held, lastRecipient(d.name)
		}
		if at := slices.IndexFunc(group, isIt); at >= 0 && !ownToo {
			if _, err := group[at].Decrypt(); err == nil {
				return held, errOwnKey
			}
		}
	}
	return held, config.remove(d.name, recipient)
}

var errOwnKey = hint.With(errors.New("that is your own key"), "to give it up, run kubectl pools secrets remove-recipient RECIPIENT --yes; only someone who stays can offboard it")

// SetIdentity returns [TalosFile] with new content, under a new data key. With a leaver, it also takes that
// recipient out of [ConfigFile] and of every other file, and gives those new data keys too.
func (s Store) SetIdentity(identity []byte, leaver Recipient) (Change, error) {
	branches, err := defaultFormat().LoadPlainFile(identity)
	if err != nil {
		return Change{}, errors.New("the cluster's identity is not a YAML mapping")
	}
	if leaver == "" {
		s.Others = nil
	}
	c, err := s.changeAccess(false, func(doc *document, config *configText) (bool, error) {
		if doc.name == TalosFile {
			doc.tree.Branches, doc.tree.Metadata = branches, wholly(doc.tree.Metadata.KeyGroups, doc.tree.Metadata.ShamirThreshold)
		} else if leaver == "" {
			return false, nil
		}
		if leaver != "" {
			if _, err := doc.remove(leaver, false, config); err != nil {
				return false, err
			}
		}
		return true, doc.renewDataKey()
	})
	c.Warnings = slices.DeleteFunc(c.Warnings, func(warning string) bool { return warning == historyWarning })
	return c, err
}

func lastRecipient(name string) error {
	return hint.With(fmt.Errorf("that is the last recipient of %s, or of one of its key groups", name), "add another one first")
}

// Rotate gives every secrets file a new data key, and the recipients that [ConfigFile] names.
// Without ownToo it refuses to lock the user out.
func (s Store) Rotate(ownToo bool) (Change, error) {
	return s.changeAccess(ownToo, func(doc *document, config *configText) (bool, error) {
		rule, err := s.rule(doc.name)
		if err != nil {
			return false, err
		}
		config.commit = true
		doc.tree.Metadata.KeyGroups, doc.tree.Metadata.ShamirThreshold = rule.KeyGroups, rule.ShamirThreshold
		return true, doc.renewDataKey()
	})
}

// changeAccess runs rekey on each secrets file, and seals those that it reports as changed.
func (s Store) changeAccess(mayLockOut bool, rekey func(*document, *configText) (bool, error)) (Change, error) {
	c := Change{Files: map[string][]byte{}}
	names, others, err := s.list()
	if err != nil {
		return Change{}, err
	}
	format, err := s.format()
	if err != nil {
		return Change{}, err
	}
	config, err := s.readConfig()
	if err != nil {
		return Change{}, err
	}
	for _, name := range names {
		doc, err := s.open(name)
		if err != nil {
			return Change{}, err
		}
		before := recipientsOf(doc.tree.Metadata.KeyGroups)
		changed, err := rekey(doc, config)
		if err != nil {
			return Change{}, err
		}
		if changed {
			named, err := config.groups(config.text, name)
			if err == nil {
				err = onlyNamed(doc, named)
			}
			if err != nil {
				return Change{}, err
			}
			doc.mayLockOut = mayLockOut
			if c.Files[name], _, err = doc.seal(format); errors.Is(err, errNoKey) {
				return Change{}, hint.With(fmt.Errorf("none of your keys would open the new %s", name), "keep your key in %s, or add --yes to give up your access", ConfigFile)
			} else if err != nil {
				return Change{}, err
			}
		}
		c.explain(name, before, doc.tree.Metadata.KeyGroups, config)
	}
	if config.commit {
		c.Files[config.name] = []byte(config.text)
	}
	for _, name := range others {
		c.Warnings = append(c.Warnings, name+" is left as it is, since its name does not end in "+ConfigFile)
	}
	for _, dir := range config.alsoAffected(s) {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the cluster in %s shares the changed rule, but its files keep their recipients until you run `kubectl pools secrets rotate -C %s`", dir, hint.Quote(dir)))
	}
	return c, nil
}

// explain says whose access to a file changes, and whether it still differs from the rule.
func (c *Change) explain(name string, before []Recipient, groups []sops.KeyGroup, config *configText) {
	once := func(lines *[]string, line string) {
		if !slices.Contains(*lines, line) {
			*lines = append(*lines, line)
		}
	}
	after := recipientsOf(groups)
	for _, r := range except(after, before...) {
		once(&c.Notes, "Added "+string(r))
	}
	for _, r := range except(before, after...) {
		once(&c.Notes, "Removed "+string(r))
		once(&c.Warnings, historyWarning)
	}
	if wanted, err := config.groups(config.text, name); err == nil && !slices.Equal(recipientsOf(wanted), after) {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the recipients of %s are not those in %s; `kubectl pools secrets rotate` makes them so", name, ConfigFile))
	}
}

// list returns the SOPS files under secrets/, the identity first and even if it is missing, and then the Others.
// It also returns the files there that are no SOPS files by their name.
func (s Store) list() (names, others []string, err error) {
	names = []string{TalosFile}
	// The final separator has the walk enter a folder that is a link.
	top := s.path("secrets") + string(filepath.Separator)
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		switch name := "secrets/" + filepath.ToSlash(strings.TrimPrefix(path, top)); {
		case err != nil:
			return fmt.Errorf("read secrets: %w", err)
		case entry.IsDir(), name == TalosFile, strings.HasPrefix(entry.Name(), "."):
		case strings.HasSuffix(name, ConfigFile):
			names = append(names, name)
		default:
			others = append(others, name)
		}
		return nil
	})
	return append(names, slices.DeleteFunc(slices.Clone(s.Others), func(name string) bool { return slices.Contains(names, name) })...), others, err
}

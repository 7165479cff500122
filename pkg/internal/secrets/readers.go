package secrets

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/getsops/sops/v3"
)

// A Reader is a recipient of some of the cluster's files.
type Reader struct {
	Recipient Recipient
	// Type is SOPS's word for the kind of key.
	Type  string
	Files []string
	// Unnamed are those of the Files whose rule does not have the recipient.
	Unnamed []string
}

// Readers returns who can decrypt, sorted. It needs no key.
func (s Store) Readers() ([]Reader, error) {
	names, _, err := s.list()
	if err != nil {
		return nil, err
	}
	readers := map[Recipient]Reader{}
	for _, name := range names {
		groups, err := s.keysOf(name)
		if err != nil {
			return nil, err
		}
		named := s.named(name)
		for _, key := range slices.Concat(groups...) {
			r := readers[recipientOf(key.ToString())]
			r.Recipient, r.Type, r.Files = recipientOf(key.ToString()), key.TypeToIdentifier(), append(r.Files, name)
			if !slices.Contains(named, r.Recipient) {
				r.Unnamed = append(r.Unnamed, name)
			}
			readers[r.Recipient] = r
		}
	}
	return slices.SortedFunc(maps.Values(readers), func(a, b Reader) int { return cmp.Compare(a.Recipient, b.Recipient) }), nil
}

// named returns nobody for a file with no rule.
func (s Store) named(name string) []Recipient {
	if rule, err := s.rule(name); err == nil {
		return recipientsOf(rule.KeyGroups)
	}
	return nil
}

func (s Store) keysOf(name string) ([]sops.KeyGroup, error) {
	content, err := os.ReadFile(s.path(name))
	if err != nil {
		return nil, fmt.Errorf("read secrets: %w", err)
	}
	tree, err := defaultFormat().LoadEncryptedFile(content)
	if err != nil {
		return nil, damaged(name, "it is not a well-formed SOPS file")
	}
	return tree.Metadata.KeyGroups, nil
}

// RecipientsIn returns those of a SOPS file, or none for any other.
func RecipientsIn(content []byte) []Recipient {
	tree, _ := defaultFormat().LoadEncryptedFile(content)
	return recipientsOf(tree.Metadata.KeyGroups)
}

// FurtherFiles returns the encrypted files beside the identity and the credentials.
func (s Store) FurtherFiles() []string {
	names, _, _ := s.list() // whoever decrypts them reports a folder that cannot be read
	return slices.DeleteFunc(names, func(name string) bool { return name == TalosFile || name == CredentialsFile })
}

// CheckNamed refuses the content of files that has a recipient whom the file's rule, if there is one, does not name.
func (s Store) CheckNamed(files map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if unnamed := except(RecipientsIn(files[name]), s.named(name)...); len(unnamed) > 0 && s.named(name) != nil {
			return fmt.Errorf("%s has a recipient whom %s does not name: %s", name, ConfigFile, unnamed[0])
		}
	}
	return nil
}

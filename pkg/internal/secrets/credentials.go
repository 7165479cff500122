package secrets

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/getsops/sops/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/embedded"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// Credentials returns the values of [CredentialsFile] by dotted key, such as "proxmox.token_id".
// The items of a list are numbered from 0. The map is empty if there is no file.
func (s Store) Credentials() (map[string]string, error) {
	doc, err := s.open(CredentialsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return map[string]string{}, nil
	}
	if err != nil {
		return nil, err
	}
	return doc.values(), nil
}

// Ciphertexts is Credentials with no key. A value stays the same until it or the file's data key is changed.
func (s Store) Ciphertexts() map[string]string {
	// Whoever decrypts the file reports what is wrong with it.
	content, _ := os.ReadFile(s.path(CredentialsFile))
	tree, _ := defaultFormat().LoadEncryptedFile(content)
	return (&document{tree: tree}).values()
}

// SetCredential returns the content of [CredentialsFile] with key set to the string value,
// or nil if it is already so. The lines of all other values stay as they are.
func (s Store) SetCredential(key, value string) ([]byte, error) {
	// A malformed key is not quoted: it is most likely KEY=SECRET.
	if !embedded.Key.MatchString(key) || strings.HasPrefix(key+".", "sops.") {
		return nil, hint.With(errors.New("set credential: a key is words joined by dots, and does not start with \"sops\""), "give a key such as proxmox.token_id, and the value on standard input")
	}
	doc, err := s.openCredentials()
	if err != nil {
		return nil, err
	}
	want := doc.values()
	if old, ok := want[key]; ok && old == value {
		return nil, nil
	}
	want[key] = value

	var path []any
	for word := range strings.SplitSeq(key, ".") {
		path = append(path, word)
	}
	clash := hint.With(fmt.Errorf("set %s: it would displace other values", key), "choose another key, or rearrange the file with `kubectl pools secrets edit`")
	if crossesList(doc.tree.Branches[0], path) {
		return nil, clash
	}
	doc.tree.Branches[0], _ = doc.tree.Branches[0].Set(path, value)

	format, err := s.format()
	if err != nil {
		return nil, err
	}
	content, reopened, err := doc.seal(format)
	if err != nil {
		return nil, err
	}
	if !maps.Equal(reopened.values(), want) {
		return nil, clash
	}
	if sealed := doc.values()[key]; value != "" && sealed == value {
		return nil, leftInClear(key)
	}
	return content, nil
}

func leftInClear(key string) error {
	return hint.With(fmt.Errorf("set %s: the SOPS settings in %s would leave it in clear", key, CredentialsFile), "choose a key that they encrypt, or encrypt the file anew without encrypted_regex and the like")
}

// openCredentials opens the credentials, or starts an empty file for them.
func (s Store) openCredentials() (*document, error) {
	doc, err := s.open(CredentialsFile)
	if err == nil {
		return doc, s.checkNamed(doc)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rule, err := s.rule(CredentialsFile)
	if err != nil {
		return nil, err
	}
	return newDocument(CredentialsFile, sops.TreeBranches{{}}, rule)
}

// crossesList reports whether path leads into a list, on which [sops.TreeBranch.Set] panics.
func crossesList(node any, path []any) bool {
	if len(path) == 0 {
		return false
	}
	if branch, ok := node.(sops.TreeBranch); ok {
		i := slices.IndexFunc(branch, func(item sops.TreeItem) bool { return item.Key == path[0] })
		return i >= 0 && crossesList(branch[i].Value, path[1:])
	}
	_, isList := node.([]any)
	return isList
}

func (d *document) values() map[string]string {
	values := map[string]string{}
	for _, branch := range d.tree.Branches {
		flatten(values, nil, branch)
	}
	return values
}

func flatten(into map[string]string, path []string, node any) {
	switch node := node.(type) {
	case nil: // also the value of a comment
	case sops.TreeBranch:
		for _, item := range node {
			flatten(into, append(path, fmt.Sprint(item.Key)), item.Value)
		}
	case []any:
		n := 0
		for _, item := range node {
			if _, comment := item.(sops.Comment); !comment {
				flatten(into, append(path, strconv.Itoa(n)), item)
				n++
			}
		}
	default:
		into[strings.Join(path, ".")] = fmt.Sprint(node)
	}
}

// Package secrets reads and encrypts a cluster's secrets with SOPS, in process.
// It is the only package that imports SOPS. Plain text never touches an error, and the disk only in a [Scratch] or through [Store.Lend].
package secrets

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// Files of a cluster directory.
const (
	ConfigFile      = ".sops.yaml"
	TalosFile       = "secrets/talos.sops.yaml"
	CredentialsFile = "secrets/credentials.sops.yaml"
)

// Store reads and encrypts the secrets of the cluster directory Dir. [ConfigFile] is looked for
// from Dir up to Root. A Store never writes into Dir: it returns content for the caller to record.
type Store struct {
	Dir, Root string
	// Others are the encrypted patches and manifests, whose recipients change with those of the files under secrets/.
	Others []string
}

// Decrypt returns the plain YAML of a file such as [TalosFile].
// If there is no such file, the error wraps [io/fs.ErrNotExist].
func (s Store) Decrypt(name string) ([]byte, error) {
	doc, err := s.open(name)
	if err != nil {
		return nil, err
	}
	return defaultFormat().EmitPlainFile(doc.tree.Branches)
}

func (s Store) open(name string) (*document, error) {
	content, err := os.ReadFile(s.path(name))
	if err != nil {
		return nil, fmt.Errorf("read secrets: %w", err)
	}
	return decrypt(name, content, nil)
}

func (s Store) path(name string) string {
	return filepath.Join(s.Dir, filepath.FromSlash(name))
}

// A Change is what to commit, by path from the cluster directory, and what to tell the user afterwards.
type Change struct {
	Files           map[string][]byte
	Notes, Warnings []string
}

// DecryptText is Decrypt for a file that has been read already, perhaps from a commit.
func (Store) DecryptText(name, text string) (string, error) {
	doc, err := decrypt(name, []byte(text), nil)
	if err != nil {
		return "", err
	}
	plain, err := defaultFormat().EmitPlainFile(doc.tree.Branches)
	return string(plain), err
}

// DecryptForeign is DecryptText for another tool's file, whose recipients no command of ours changes.
func DecryptForeign(name string, content []byte) ([]byte, error) {
	doc, err := decrypt(name, content, nil)
	if errors.Is(err, errNoKey) {
		cause, _, _ := strings.Cut(err.Error(), "\nhint: ")
		return nil, hint.With(errors.New(cause), "point SOPS_AGE_KEY_FILE at the key of one of these recipients")
	} else if err != nil {
		return nil, err
	}
	// SOPS keeps a file whose extension it does not know as one value.
	if all := doc.tree.Branches; len(all) == 1 && len(all[0]) == 1 && all[0][0].Key == "data" {
		if whole, is := all[0][0].Value.(string); is {
			return []byte(whole), nil
		}
	}
	return defaultFormat().EmitPlainFile(doc.tree.Branches)
}

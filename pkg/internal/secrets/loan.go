package secrets

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

// Lend puts content in a private file outside the repository, in memory where the system offers that,
// for as long as use takes.
func (s Store) Lend(name string, content []byte, use func(path string) error) error {
	dir, err := s.privateDir()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, name)
	if err = atomicfile.Write(path, content, atomicfile.Private); err == nil {
		err = use(path)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

package talos

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
)

// MergeTalosconfig puts the minted context into talosctl's usual file, and returns that file's path and the
// context's name. Another cluster's context of the same name is kept.
func MergeTalosconfig(minted *clientconfig.Config, id *Identity) (path, name string, err error) {
	path, existing, err := readTalosconfig()
	if err != nil {
		return "", "", fmt.Errorf("open the talosconfig: %w", err)
	}
	name, context := minted.Context, minted.Contexts[minted.Context]
	if other := existing.Contexts[name]; other != nil {
		trusted, _ := base64.StdEncoding.DecodeString(other.CA) // what is no CA is not ours
		if ours, _ := id.EveryCA(); !slices.ContainsFunc(ours, func(ca []byte) bool { return bytes.Contains(trusted, ca) }) {
			name += "-" + id.Hash()[:6]
		}
	}
	if existing.Contexts == nil {
		existing.Contexts = map[string]*clientconfig.Context{}
	}
	existing.Contexts[name] = context
	if existing.Context == "" {
		existing.Context = name
	}
	text, err := existing.Bytes()
	if err != nil {
		return "", "", err
	}
	return path, name, atomicfile.Write(path, text, atomicfile.Private)
}

// readTalosconfig reads $TALOSCONFIG, or else the file in Talos's folder. Talos's own Open would write a missing one.
func readTalosconfig() (path string, _ *clientconfig.Config, err error) {
	path = os.Getenv(constants.TalosConfigEnvVar)
	if path == "" {
		dir, err := clientconfig.GetTalosDirectory()
		if err != nil {
			return "", nil, err
		}
		path = filepath.Join(dir, constants.TalosconfigFilename)
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err
	}
	config, err := clientconfig.FromBytes(text)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	}
	return path, config, nil
}

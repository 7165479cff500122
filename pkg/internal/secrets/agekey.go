package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"filippo.io/age"
	sopsage "github.com/getsops/sops/v3/age"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// defaultKeyFile is where SOPS looks with no variable set, or "" if the user has no home.
func defaultKeyFile() string {
	dir, _ := os.UserConfigDir()
	if runtime.GOOS == "darwin" {
		dir = cmp.Or(os.Getenv("XDG_CONFIG_HOME"), dir)
	}
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.FromSlash(sopsage.SopsAgeKeyUserConfigPath))
}

// keyLocations describes where SOPS looks for age keys, without showing any.
func keyLocations() []string {
	var places []string
	for _, file := range []string{os.Getenv(sopsage.SopsAgeKeyFileEnv), defaultKeyFile()} {
		if _, err := os.Stat(file); err == nil {
			places = append(places, file)
		} else if file != "" {
			places = append(places, file+" (not found)")
		}
	}
	for _, name := range []string{sopsage.SopsAgeKeyFileEnv, sopsage.SopsAgeKeyEnv, sopsage.SopsAgeKeyCmdEnv} {
		if os.Getenv(name) == "" {
			name += " (not set)"
		}
		places = append(places, "$"+name)
	}
	return append(places, "~/.ssh")
}

// ensureAgeKey returns the recipient of the user's age key, and the key's path if it had to be made.
func ensureAgeKey() (recipient, newKey string, err error) {
	if keys := os.Getenv(sopsage.SopsAgeKeyEnv); keys != "" {
		recipient, err = firstRecipient("$"+sopsage.SopsAgeKeyEnv, keys)
		return recipient, "", err
	}
	named, usual := os.Getenv(sopsage.SopsAgeKeyFileEnv), defaultKeyFile()
	for _, file := range []string{named, usual} {
		keys, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return "", "", fmt.Errorf("read age key: %w", err)
		}
		recipient, err = firstRecipient(file, string(keys))
		return recipient, "", err
	}
	if os.Getenv(sopsage.SopsAgeKeyCmdEnv) != "" {
		return "", "", unknownRecipient("$" + sopsage.SopsAgeKeyCmdEnv)
	}
	newKey = cmp.Or(named, usual)
	if recipient, err = createAgeKey(newKey); err != nil {
		return "", "", hint.With(fmt.Errorf("make an age key: %w", err), "set %s to a path that you can write", sopsage.SopsAgeKeyFileEnv)
	}
	return recipient, newKey, nil
}

func firstRecipient(source, keys string) (string, error) {
	for line := range strings.Lines(keys) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if key, err := age.ParseX25519Identity(word); err == nil {
				return key.Recipient().String(), nil
			}
			if key, err := age.ParseHybridIdentity(word); err == nil {
				return key.Recipient().String(), nil
			}
		}
	}
	return "", unknownRecipient(source)
}

// unknownRecipient is for keys behind a plugin, a passphrase or a command. Their owner would not
// want an unprotected one made beside them.
func unknownRecipient(source string) error {
	return hint.With(fmt.Errorf("find your age recipient: %s holds no plain age key", source),
		"write a %s that names your recipient under creation_rules", ConfigFile)
}

func createAgeKey(path string) (recipient string, err error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	text := fmt.Appendf(nil, "# created: %s\n# public key: %s\n%s\n", time.Now().Format(time.RFC3339), key.Recipient(), key)
	if err := atomicfile.Create(path, text, atomicfile.Private); err != nil {
		return "", err
	}
	return key.Recipient().String(), nil
}

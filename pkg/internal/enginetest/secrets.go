package enginetest

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	"filippo.io/age"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// token is the provider's credential.
const token = "3f9c1b52-secret-token"

// Main runs a package's tests with an age key of their own.
func Main(m *testing.M) int {
	home = must(os.MkdirTemp("", "enginetest"))
	defer func() { _ = os.RemoveAll(home) }()
	key := must(age.GenerateX25519Identity())
	if err := os.Setenv("SOPS_AGE_KEY", key.String()); err != nil {
		panic(err)
	}
	// A history makes much garbage, and keeps little.
	debug.SetGCPercent(800)
	// Outside any bubble, so that the certificates are of today.
	secretFiles()
	return m.Run()
}

// plainSecrets has what the secret files hold, which no history changes.
type plainSecrets struct{}

func (plainSecrets) Decrypt(string) ([]byte, error) { return plainIdentity(), nil }
func (plainSecrets) Credentials() (map[string]string, error) {
	return map[string]string{"proxmox.token_secret": token}, nil
}

var home string

var plainIdentity = sync.OnceValue(func() []byte { return must(talos.GenerateIdentity()) })

var identity = sync.OnceValue(func() *talos.Identity { return must(talos.ParseIdentity(plainIdentity())) })

var secretValues = sync.OnceValue(func() []string { return append(identity().SecretValues(), token) })

// secretFiles are made once, since an identity takes a second.
var secretFiles = sync.OnceValue(func() map[string][]byte {
	s := secrets.Store{Dir: home, Root: home}
	files, _, err := s.Init(plainIdentity())
	if err == nil {
		err = os.WriteFile(filepath.Join(home, secrets.ConfigFile), files[secrets.ConfigFile], 0o600)
	}
	if err != nil {
		panic(err)
	}
	files[secrets.CredentialsFile] = must(s.SetCredential("proxmox.token_secret", token))
	return files
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

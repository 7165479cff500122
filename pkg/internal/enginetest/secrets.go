package enginetest

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"
	talosconfig "github.com/siderolabs/talos/pkg/machinery/config"
	talossecrets "github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// The provider's credentials.
const tokenID, token = "pools@pve!pools", "3f9c1b52-secret-token"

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
	return m.Run()
}

// Leaver is a second recipient of the secrets.
var Leaver = secrets.Recipient(must(age.GenerateX25519Identity()).Recipient().String())

// decrypted keeps what SOPS has made of each file, since most runs read the same ones.
var decrypted sync.Map

type cachedSecrets struct{ secrets.Store }

func (s cachedSecrets) Decrypt(name string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	if err != nil {
		return nil, err
	}
	return decrypt(text), nil
}

func decrypt(text []byte) []byte {
	return memo(&decrypted, string(text), func() []byte { return []byte(must(secrets.Store{}.DecryptText("a secret file", string(text)))) })
}

// Credentials are the same in every history.
func (cachedSecrets) Credentials() (map[string]string, error) {
	return map[string]string{"proxmox.token_secret": token, "proxmox.token_id": tokenID}, nil
}

func memo[T any](known *sync.Map, key any, compute func() T) T {
	value, is := known.Load(key)
	if !is {
		value, _ = known.LoadOrStore(key, compute())
	}
	return value.(T)
}

var (
	home  string
	today = time.Now()
	// generations has the nth identity of every world.
	generations sync.Map
)

type generation struct {
	plain    []byte
	identity *talos.Identity
	values   []string
}

// nthGeneration goes by a Talos that makes no RSA key, which takes a second.
func nthGeneration(n int) generation {
	return memo(&generations, n, func() generation {
		plain := must(yaml.Marshal(must(talossecrets.NewBundle(talossecrets.NewFixedClock(today), talosconfig.TalosVersion1_6))))
		id := must(talos.ParseIdentity(plain))
		return generation{plain, id, id.SecretValues()}
	})
}

var identityHash = sync.OnceValue(func() string { return nthGeneration(0).identity.Hash() })

func (w *World) newIdentity() (plain []byte, _ error) {
	w.Change(func() {
		w.generation++
		plain = nthGeneration(w.generation).plain
	})
	return plain, nil
}

// holdsSecret knows the token, and all keys that the world has had.
func (w *World) holdsSecret(text string) bool {
	for n := range w.generation + 1 {
		if slices.ContainsFunc(nthGeneration(n).values, func(secret string) bool { return secret != "" && strings.Contains(text, secret) }) {
			return true
		}
	}
	return strings.Contains(text, token)
}

var secretFiles = sync.OnceValue(func() map[string][]byte {
	s := secrets.Store{Dir: home, Root: home}
	files, _, err := s.Init(nthGeneration(0).plain)
	if err != nil {
		panic(err)
	}
	save := func(changed map[string][]byte) {
		maps.Copy(files, changed)
		for name, text := range files {
			if err := errors.Join(os.MkdirAll(filepath.Join(home, "secrets"), 0o700), os.WriteFile(filepath.Join(home, name), text, 0o600)); err != nil {
				panic(err)
			}
		}
	}
	save(nil)
	save(map[string][]byte{secrets.CredentialsFile: must(s.SetCredential("proxmox.token_secret", token))})
	save(map[string][]byte{secrets.CredentialsFile: must(s.SetCredential("proxmox.token_id", tokenID))})
	save(must(s.AddRecipient(Leaver)).Files)
	return files
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

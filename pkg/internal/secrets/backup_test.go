package secrets

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"
)

func made[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var sampleLabel = BackupLabel{Time: time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC), Kubernetes: "v1.34.3"}

// sealedFor returns a backup of a cluster whose identity has those keys in its SOPS metadata, and whose rule has those that are named.
func sealedFor(t *testing.T, keys string, named ...string) []byte {
	t.Helper()
	s := newStore(t)
	write(t, s.path(ConfigFile), "creation_rules: [{age: ["+strings.Join(named, ", ")+"]}]")
	text := "a: b\nsops: {version: 3.13.3, lastmodified: '2026-03-01T00:00:00Z', mac: x, " + keys + "}\n"
	if err := errors.Join(os.Mkdir(filepath.Dir(s.path(TalosFile)), 0o700), os.WriteFile(s.path(TalosFile), []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	sealed := made(s.SealBackup(&file, []byte("ours"), sampleLabel))
	made(io.WriteString(sealed, "the snapshot"))
	if err := sealed.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestWhoOpensABackup(t *testing.T) {
	plain, hybrid := made(age.GenerateX25519Identity()), made(age.GenerateHybridIdentity())
	sshKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	sshRecipient := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(made(ssh.NewPublicKey(sshKey.Public())))))
	entry := func(recipient any) string { return fmt.Sprintf("{recipient: '%s', enc: x}", recipient) }
	for name, tt := range map[string]struct {
		keys  string
		opens bool
	}{
		"age and SSH": {fmt.Sprintf("age: [%s, %s, %s]", entry(plain.Recipient()), entry(hybrid.Recipient()), entry(sshRecipient+" a comment")), true},
		"only PGP":    {"pgp: [{fp: ABCD, enc: x, created_at: '2026-03-01T00:00:00Z'}]", false},
		"key groups":  {fmt.Sprintf("shamir_threshold: 2, key_groups: [{age: [%s]}, {age: [%s]}]", entry(plain.Recipient()), entry(sshRecipient)), false},
	} {
		t.Run(name, func(t *testing.T) {
			file := sealedFor(t, tt.keys, plain.Recipient().String(), hybrid.Recipient().String(), sshRecipient)
			opened, label, err := OpenBackup(bytes.NewReader(file), []byte("ours"))
			if err != nil || label != sampleLabel || string(made(io.ReadAll(opened))) != "the snapshot" {
				t.Fatalf("the cluster's identity gets %+v, %v", label, err)
			}
			if _, _, err := OpenBackup(bytes.NewReader(file), []byte("theirs")); !errors.Is(err, ErrForeignBackup) {
				t.Errorf("another cluster's identity gets %v", err)
			}
			for _, key := range []age.Identity{plain, hybrid, made(agessh.NewEd25519Identity(sshKey))} {
				if _, err := age.Decrypt(bytes.NewReader(file), key); (err == nil) != tt.opens {
					t.Errorf("a %T alone gets %v, want it to open: %t", key, err, tt.opens)
				}
			}
			if _, _, err := OpenBackup(bytes.NewReader(bytes.Replace(file, []byte("v1.34.3"), []byte("v1.33.3"), 1)), []byte("ours")); err == nil {
				t.Error("a changed label passes")
			}
		})
	}
}

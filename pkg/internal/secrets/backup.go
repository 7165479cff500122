package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/agessh"
)

// backupStanza is the type of our entry in the header of an age file. Other programs pass over it.
const backupStanza = "kubectl-pools-etcd-v1"

// ErrForeignBackup means that an age file is not a backup of this cluster.
var ErrForeignBackup = errors.New("it is not a backup of this cluster")

// A BackupLabel is what a backup says of itself. It is in clear, and cannot be changed unnoticed.
type BackupLabel struct {
	Time       time.Time
	Kubernetes string
}

// A clusterKey lets the cluster's identity open an age file, whatever kind of key opens the identity.
type clusterKey struct {
	aead  cipher.AEAD
	label *BackupLabel
}

func newClusterKey(secret []byte, label *BackupLabel) (*clusterKey, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, backupStanza, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &clusterKey{aead, label}, err
}

func (k *clusterKey) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	args := []string{k.label.Time.UTC().Format(time.RFC3339), k.label.Kubernetes}
	return []*age.Stanza{{Type: backupStanza, Args: args, Body: k.aead.Seal(nil, nil, fileKey, []byte(strings.Join(args, " ")))}}, nil
}

func (k *clusterKey) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	for _, s := range stanzas {
		if s.Type != backupStanza || len(s.Args) != 2 {
			continue
		}
		if fileKey, err := k.aead.Open(nil, nil, s.Body, []byte(strings.Join(s.Args, " "))); err == nil {
			k.label.Kubernetes = s.Args[1]
			k.label.Time, err = time.Parse(time.RFC3339, s.Args[0])
			return fileKey, err
		}
	}
	return nil, age.ErrIncorrectIdentity
}

// KeyTypes returns the type of each key that [TalosFile] is encrypted for, sorted.
func (s Store) KeyTypes() ([]string, error) {
	groups, err := s.keysOf(TalosFile)
	types := []string{}
	for _, key := range slices.Concat(groups...) {
		types = append(types, key.TypeToIdentifier())
	}
	slices.Sort(types)
	return types, err
}

// SealBackup returns a writer that encrypts with age, for a key derived from secret and for the age and SSH
// recipients of [TalosFile] that [ConfigFile] names. The file is whole once the writer is closed.
func (s Store) SealBackup(to io.Writer, secret []byte, label BackupLabel) (io.WriteCloser, error) {
	own, err := newClusterKey(secret, &label)
	if err != nil {
		return nil, err
	}
	groups, err := s.keysOf(TalosFile)
	if err != nil {
		return nil, err
	}
	recipients := []age.Recipient{own}
	// Where the identity takes keys of several groups, one key alone must not open a backup.
	if len(groups) == 1 {
		named := s.named(TalosFile)
		for _, name := range recipientsOf(groups) {
			if r := nativeRecipient(string(name)); r != nil && slices.Contains(named, name) {
				// Without its labels, since age would not mix post-quantum keys with others, as SOPS does.
				recipients = append(recipients, struct{ age.Recipient }{r})
			}
		}
	}
	return age.Encrypt(to, recipients...)
}

// nativeRecipient returns nil for a key that needs a service or another program.
func nativeRecipient(text string) age.Recipient {
	if r, err := age.ParseRecipients(strings.NewReader(text)); err == nil {
		return r[0]
	}
	if r, err := agessh.ParseRecipient(text); err == nil {
		return r
	}
	return nil
}

// OpenBackup decrypts what [Store.SealBackup] wrote with one of the secrets. Damage shows as an error of the reader.
func OpenBackup(from io.Reader, secrets ...[]byte) (io.Reader, BackupLabel, error) {
	var label BackupLabel
	var keys []age.Identity
	for _, secret := range secrets {
		key, err := newClusterKey(secret, &label)
		if err != nil {
			return nil, label, err
		}
		keys = append(keys, key)
	}
	plain, err := age.Decrypt(from, keys...)
	if _, foreign := errors.AsType[*age.NoIdentityMatchError](err); foreign {
		return nil, BackupLabel{}, ErrForeignBackup
	} else if err != nil {
		// age quotes the file, which may be a secret given by mistake.
		return nil, BackupLabel{}, errors.New("it is not an age file, or its header is damaged")
	}
	return plain, label, nil
}

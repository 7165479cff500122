package talos

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A rotation is kept in the identity's file, so that no commit has its keys without its phase.
type rotation struct {
	Phase      cluster.Phase   `yaml:"phase"`
	Offboarded []string        `yaml:"offboarded,omitempty"`
	Again      bool            `yaml:"again,omitempty"`
	Next       *secrets.Bundle `yaml:"next"`
}

func (r *rotation) validate() error {
	switch {
	case r == nil:
		return nil
	case r.Next == nil || r.Phase < cluster.Accepting || r.Phase > cluster.Closing:
		return errors.New("its rotation is not one that this release knows")
	}
	r.Next.Clock = secrets.NewClock()
	return validate(*r.Next)
}

// retiredKeys are what stays of an earlier identity: the key to its backups, and what tells its traces from others.
type retiredKeys struct {
	Etcd         *x509.PEMEncodedCertificateAndKey `yaml:"etcd"`
	TalosCA      *x509.PEMEncodedCertificate       `yaml:"os"`
	KubernetesCA *x509.PEMEncodedCertificate       `yaml:"k8s"`
	TokenID      string                            `yaml:"tokenid"`
}

func retire(b *secrets.Bundle) retiredKeys {
	id, _, _ := strings.Cut(b.Secrets.BootstrapToken, ".")
	return retiredKeys{b.Certs.Etcd, certificateOf(b.Certs.OS), certificateOf(b.Certs.K8s), id}
}

func certificateOf(ca *x509.PEMEncodedCertificateAndKey) *x509.PEMEncodedCertificate {
	return &x509.PEMEncodedCertificate{Crt: ca.Crt}
}

func (id *Identity) phase() cluster.Phase {
	if id.file.Rotation == nil {
		return cluster.NotRotating
	}
	return id.file.Rotation.Phase
}

// bundles returns the keys from before a rotation, and then the new ones if there are any.
func (id *Identity) bundles() []*secrets.Bundle {
	if id.file.Rotation == nil {
		return []*secrets.Bundle{&id.file.Bundle}
	}
	return []*secrets.Bundle{&id.file.Bundle, id.file.Rotation.Next}
}

// generations returns all keys that the cluster has had or is getting, the newest last.
func (id *Identity) generations() []retiredKeys {
	all := slices.Clone(id.file.Retired)
	for _, b := range id.bundles() {
		all = append(all, retire(b))
	}
	return all
}

// EveryCA returns the Talos and the Kubernetes CAs of all generations, by which a context is known to be this cluster's.
func (id *Identity) EveryCA() (talos, kubernetes [][]byte) {
	for _, keys := range id.generations() {
		talos, kubernetes = append(talos, keys.TalosCA.Crt), append(kubernetes, keys.KubernetesCA.Crt)
	}
	return talos, kubernetes
}

// Rotation returns the state of the keys.
func (id *Identity) Rotation() (state cluster.Rotation) {
	retired := id.file.Retired
	if r := id.file.Rotation; r != nil {
		state = cluster.Rotation{Phase: r.Phase, Offboarded: r.Offboarded, Again: r.Again}
	}
	if state.Phase == cluster.Closing {
		retired = append(slices.Clone(retired), retire(&id.file.Bundle))
	}
	for _, keys := range retired {
		state.Retired.CAs, state.Retired.TokenIDs = append(state.Retired.CAs, string(keys.KubernetesCA.Crt)), append(state.Retired.TokenIDs, keys.TokenID)
	}
	if len(retired) > 0 {
		state.Retired.KeyID = keyID(id.bundle.Certs.K8sServiceAccount)
	}
	return state
}

// keyID is what Kubernetes puts in the header of the tokens that it signs with a key.
func keyID(key *x509.PEMEncodedKey) string {
	// Both were parsed when the identity was.
	parsed, _ := key.GetKey()
	public, _ := pem.Decode(parsed.GetPublicKeyPEM())
	sum := sha256.Sum256(public.Bytes)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Version returns a number that every phase raises, and a digest of the keys that a control plane has in it.
// Both are zero until the first rotation.
func (id *Identity) Version() api.Keys {
	serial := len(id.file.Retired)*int(cluster.Closing+1) + int(id.phase())
	if serial == 0 {
		return api.Keys{}
	}
	return api.Keys{Serial: serial, Digest: id.KeysDigest()}
}

// KeysDigest is the same for two identities only if they give a control plane the same keys.
func (id *Identity) KeysDigest() string {
	return Hash(fmt.Append(nil, id.keysAt(id.phase()).leaves(true)))[:16]
}

// Begin returns the file of an identity whose rotation has begun, with the keys of another one from generate.
// If one is under way, the leaver has seen its keys, and the new one follows it.
func (id *Identity) Begin(generate func() ([]byte, error), leaver string) ([]byte, error) {
	file := id.file
	if file.Rotation == nil {
		if err := file.begin(generate); err != nil {
			return nil, err
		}
	} else {
		file.Rotation = new(*file.Rotation)
		file.Rotation.Again = true
	}
	if leaver != "" {
		file.Rotation.Offboarded = append(slices.Clone(file.Rotation.Offboarded), leaver)
	}
	return yaml.Marshal(file)
}

func (f *identityFile) begin(generate func() ([]byte, error)) error {
	text, err := generate()
	if err != nil {
		return err
	}
	fresh, err := ParseIdentity(text)
	if err != nil {
		return err
	}
	// Talos has room for only one of each of these.
	next := &fresh.file.Bundle
	next.Cluster = f.Cluster
	next.Secrets.AESCBCEncryptionSecret, next.Secrets.SecretboxEncryptionSecret = f.Secrets.AESCBCEncryptionSecret, f.Secrets.SecretboxEncryptionSecret
	f.Rotation = &rotation{Phase: cluster.Accepting, Next: next}
	return nil
}

// Advance returns the file of the next phase, or after the last one that of the new keys alone.
func (id *Identity) Advance(generate func() ([]byte, error)) ([]byte, error) {
	file, r := id.file, *id.file.Rotation
	if r.Phase < cluster.Closing {
		r.Phase++
		file.Rotation = &r
		return yaml.Marshal(file)
	}
	file.Bundle, file.Retired, file.Rotation = *r.Next, append(slices.Clone(file.Retired), retire(&id.file.Bundle)), nil
	if r.Again {
		if err := file.begin(generate); err != nil {
			return nil, err
		}
		file.Rotation.Offboarded = r.Offboarded
	}
	return yaml.Marshal(file)
}

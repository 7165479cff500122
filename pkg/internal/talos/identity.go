// Package talos makes machine configs, and talks to the Image Factory and to the API of Talos nodes.
package talos

import (
	"crypto/hmac"
	"crypto/sha256"
	stdx509 "crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/crypto/x509"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Redacted stands where a secret was.
const Redacted = "******"

// clockSkew is how far certificates are dated back, so that a node whose clock lags accepts them.
const clockSkew = 5 * time.Minute

// An Identity is a cluster's certificate authorities and tokens.
type Identity struct {
	file identityFile
	// bundle has the keys that issue in the present phase.
	bundle *secrets.Bundle
	// Person is the name in the certificates that it mints.
	Person string
}

// An identityFile is the format of talosctl gen secrets, and what a rotation adds to it.
type identityFile struct {
	secrets.Bundle `yaml:",inline"`
	Rotation       *rotation     `yaml:"rotation,omitempty"`
	Retired        []retiredKeys `yaml:"retired,omitempty"`
	// Rest is what other tools keep there.
	Rest map[string]any `yaml:",inline"`
}

// GenerateIdentity returns a new identity in the format of talosctl gen secrets.
func GenerateIdentity() ([]byte, error) {
	bundle, err := secrets.NewBundle(secrets.NewFixedClock(time.Now().Add(-clockSkew)), config.TalosVersionCurrent)
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(bundle)
}

// ParseIdentity reads the format of talosctl gen secrets.
func ParseIdentity(data []byte) (*Identity, error) {
	id := &Identity{Person: constants.KubernetesAdminCertCommonName}
	if yaml.Unmarshal(data, &id.file) != nil {
		// The parser's message may quote a key.
		return nil, errors.New("not in the format of talosctl gen secrets")
	}
	id.file.Clock = secrets.NewClock()
	if err := errors.Join(validate(id.file.Bundle), id.file.Rotation.validate()); err != nil {
		return nil, fmt.Errorf("not a whole Talos identity: %s", oneLine(err))
	}
	if slices.ContainsFunc(id.file.Retired, func(k retiredKeys) bool { return k.Etcd == nil || k.TalosCA == nil || k.KubernetesCA == nil }) {
		return nil, errors.New("not a whole Talos identity: its retired keys are incomplete")
	}
	id.bundle = id.keysAt(id.phase()).Bundle
	return id, nil
}

// validate lets a cluster that has moved from AES-CBC to secretbox keep both keys, as Talos itself does.
func validate(bundle secrets.Bundle) error {
	if bundle.Secrets != nil && bundle.Secrets.SecretboxEncryptionSecret != "" {
		bundle.Secrets = new(*bundle.Secrets)
		bundle.Secrets.AESCBCEncryptionSecret = ""
	}
	return bundle.Validate()
}

// RedactedIdentity has a mask for every value. Configs made with it need no key and can be shown.
func RedactedIdentity() *Identity {
	ca := func() *x509.PEMEncodedCertificateAndKey {
		return &x509.PEMEncodedCertificateAndKey{Crt: []byte(Redacted), Key: []byte(Redacted)}
	}
	bundle := secrets.Bundle{
		Cluster:    &secrets.Cluster{ID: Redacted, Secret: Redacted},
		Secrets:    &secrets.Secrets{BootstrapToken: Redacted, SecretboxEncryptionSecret: Redacted},
		TrustdInfo: &secrets.TrustdInfo{Token: Redacted},
		Certs: &secrets.Certs{
			Etcd: ca(), K8s: ca(), K8sAggregator: ca(), OS: ca(),
			K8sServiceAccount: &x509.PEMEncodedKey{Key: []byte(Redacted)},
		},
	}
	return &Identity{file: identityFile{Bundle: bundle}, bundle: &bundle}
}

// Hash returns what machines are marked with. It gives the cluster's id away to nobody.
func (id *Identity) Hash() string {
	sum := sha256.Sum256([]byte(id.bundle.Cluster.ID))
	return hex.EncodeToString(sum[:8])
}

// Digest stands for a secret where the cluster's users can read it, and does not let them guess it.
func (id *Identity) Digest(value string) string {
	mac := hmac.New(sha256.New, []byte(id.bundle.Cluster.Secret))
	mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// KubernetesCA returns the certificates, in PEM, that an API server's may be signed with.
func (id *Identity) KubernetesCA() []byte {
	if phase := id.phase(); phase > cluster.NotRotating && phase < cluster.Dropping {
		return slices.Concat(id.file.Certs.K8s.Crt, id.file.Rotation.Next.Certs.K8s.Crt)
	}
	return id.bundle.Certs.K8s.Crt
}

// talosCA is KubernetesCA for the Talos API.
func (id *Identity) talosCA() (certificates []byte) {
	for _, b := range id.bundles() {
		certificates = append(certificates, b.Certs.OS.Crt...)
	}
	return certificates
}

// SecretValues returns every spelling in which one of the secrets could reach the output.
func (id *Identity) SecretValues() (values []string) {
	for _, b := range id.bundles() {
		values = append(values, secretValues(b)...)
	}
	return values
}

func secretValues(b *secrets.Bundle) []string {
	values := []string{
		b.Cluster.ID, b.Cluster.Secret, b.TrustdInfo.Token,
		b.Secrets.BootstrapToken, b.Secrets.SecretboxEncryptionSecret, b.Secrets.AESCBCEncryptionSecret,
	}
	if _, half, found := strings.Cut(b.Secrets.BootstrapToken, "."); found {
		values = append(values, half)
	}
	for _, key := range [][]byte{b.Certs.Etcd.Key, b.Certs.K8s.Key, b.Certs.K8sAggregator.Key, b.Certs.OS.Key, b.Certs.K8sServiceAccount.Key} {
		values = append(values, base64.StdEncoding.EncodeToString(key))
		for line := range strings.Lines(string(key)) {
			line = strings.TrimSpace(line)
			if len(line) >= 16 && !strings.HasPrefix(line, "-----") {
				values = append(values, line)
			}
		}
	}
	return values
}

// KubernetesAdmin mints a client certificate and key, in PEM, with all rights.
func (id *Identity) KubernetesAdmin(ttl time.Duration) (certificate, key []byte, err error) {
	return id.mint(id.bundle.Certs.K8s, constants.KubernetesAdminCertOrganization, ttl)
}

// Talosconfig mints a talosconfig with all rights and one context.
func (id *Identity) Talosconfig(name string, endpoints []string, ttl time.Duration) (*clientconfig.Config, error) {
	certificate, key, err := id.mint(id.bundle.Certs.OS, string(role.Admin), ttl)
	if err != nil {
		return nil, err
	}
	return clientconfig.NewConfig(name, endpoints, id.talosCA(), &x509.PEMEncodedCertificateAndKey{Crt: certificate, Key: key}), nil
}

func (id *Identity) mint(issuer *x509.PEMEncodedCertificateAndKey, group string, ttl time.Duration) (certificate, key []byte, err error) {
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(issuer)
	if err != nil {
		return nil, nil, err
	}
	pair, err := x509.NewKeyPair(ca,
		x509.CommonName(id.Person), x509.Organization(group),
		x509.NotBefore(time.Now().Add(-clockSkew)), x509.NotAfter(time.Now().Add(ttl)),
		x509.KeyUsage(stdx509.KeyUsageDigitalSignature), x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}),
	)
	if err != nil {
		return nil, nil, err
	}
	return pair.CrtPEM, pair.KeyPEM, nil
}

// oneLine flattens the lists of errors that machinery returns.
func oneLine(err error) string {
	var parts []string
	for line := range strings.Lines(err.Error()) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "* ")
		if line != "" && !strings.HasSuffix(line, " occurred:") {
			parts = append(parts, line)
		}
	}
	return strings.Join(parts, "; ")
}

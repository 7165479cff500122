// Package talos makes machine configs, and talks to the Image Factory and to the API of Talos nodes.
package talos

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/siderolabs/crypto/x509"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate/secrets"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"go.yaml.in/yaml/v4"

	stdx509 "crypto/x509"
)

// Redacted stands where a secret was.
const Redacted = "******"

// clockSkew is how far certificates are dated back, so that a node whose clock lags accepts them.
const clockSkew = 5 * time.Minute

// An Identity is a cluster's certificate authorities and tokens.
type Identity struct{ bundle *secrets.Bundle }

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
	bundle := &secrets.Bundle{Clock: secrets.NewClock()}
	if yaml.Unmarshal(data, bundle) != nil {
		// The parser's message may quote a key.
		return nil, errors.New("not in the format of talosctl gen secrets")
	}
	if err := bundle.Validate(); err != nil {
		return nil, fmt.Errorf("not a whole Talos identity: %s", oneLine(err))
	}
	return &Identity{bundle}, nil
}

// RedactedIdentity has a mask for every value. Configs made with it need no key and can be shown.
func RedactedIdentity() *Identity {
	ca := func() *x509.PEMEncodedCertificateAndKey {
		return &x509.PEMEncodedCertificateAndKey{Crt: []byte(Redacted), Key: []byte(Redacted)}
	}
	return &Identity{&secrets.Bundle{
		Cluster:    &secrets.Cluster{ID: Redacted, Secret: Redacted},
		Secrets:    &secrets.Secrets{BootstrapToken: Redacted, SecretboxEncryptionSecret: Redacted},
		TrustdInfo: &secrets.TrustdInfo{Token: Redacted},
		Certs: &secrets.Certs{
			Etcd: ca(), K8s: ca(), K8sAggregator: ca(), OS: ca(),
			K8sServiceAccount: &x509.PEMEncodedKey{Key: []byte(Redacted)},
		},
	}}
}

// Hash returns what machines are marked with. It gives the cluster's id away to nobody.
func (id *Identity) Hash() string {
	sum := sha256.Sum256([]byte(id.bundle.Cluster.ID))
	return hex.EncodeToString(sum[:8])
}

// KubernetesCA returns the certificate, in PEM, that the API server's is signed with.
func (id *Identity) KubernetesCA() []byte { return id.bundle.Certs.K8s.Crt }

// SecretValues returns every spelling in which one of the secrets could reach the output.
func (id *Identity) SecretValues() []string {
	b := id.bundle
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
	ca, err := x509.NewCertificateAuthorityFromCertificateAndKey(id.bundle.Certs.K8s)
	if err != nil {
		return nil, nil, err
	}
	pair, err := x509.NewKeyPair(ca,
		x509.CommonName(constants.KubernetesAdminCertCommonName),
		x509.Organization(constants.KubernetesAdminCertOrganization),
		x509.NotBefore(time.Now().Add(-clockSkew)),
		x509.NotAfter(time.Now().Add(ttl)),
		x509.KeyUsage(stdx509.KeyUsageDigitalSignature|stdx509.KeyUsageKeyEncipherment),
		x509.ExtKeyUsage([]stdx509.ExtKeyUsage{stdx509.ExtKeyUsageClientAuth}),
	)
	if err != nil {
		return nil, nil, err
	}
	return pair.CrtPEM, pair.KeyPEM, nil
}

// Talosconfig mints a talosconfig with all rights and one context.
func (id *Identity) Talosconfig(name string, endpoints []string, ttl time.Duration) (*clientconfig.Config, error) {
	admin, err := secrets.NewAdminCertificateAndKey(time.Now().Add(-clockSkew), id.bundle.Certs.OS, role.MakeSet(role.Admin), ttl+clockSkew)
	if err != nil {
		return nil, err
	}
	return clientconfig.NewConfig(name, endpoints, id.bundle.Certs.OS.Crt, admin), nil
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

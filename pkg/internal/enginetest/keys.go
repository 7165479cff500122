package enginetest

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"sync"
	"time"

	pemfiles "github.com/siderolabs/crypto/x509"
	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// trust is one side of a connection: the CA that its certificate is from, and those that it accepts. All are in DER.
type trust struct {
	issuer   string
	accepted []string
}

func (t trust) meets(other trust) bool {
	return slices.Contains(t.accepted, other.issuer) && slices.Contains(other.accepted, t.issuer)
}

func trustOf(issuing []byte, accepted ...pemfiles.PEMEncodedCertificate) trust {
	t := trust{accepted: certificates(issuing)}
	if len(t.accepted) > 0 {
		t.issuer = t.accepted[0]
	}
	for _, ca := range accepted {
		t.accepted = append(t.accepted, certificates(ca.Crt)...)
	}
	return t
}

func certificates(text []byte) (all []string) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, string(block.Bytes))
	}
	return all
}

// keys are those in a machine config.
type keys struct {
	talos, kubernetes, etcd trust
	token, bootstrapToken   string
}

var parsedKeys, clients sync.Map

func parseKeys(text []byte) *keys {
	return memo(&parsedKeys, sha256.Sum256(text), func() *keys {
		type section struct {
			Token    string
			CA       pemfiles.PEMEncodedCertificate
			Accepted []pemfiles.PEMEncodedCertificate `yaml:"acceptedCAs"`
			Etcd     struct {
				CA pemfiles.PEMEncodedCertificate
			}
		}
		var main struct{ Machine, Cluster section }
		if err := yaml.Unmarshal(text, &main); err != nil {
			panic(err)
		}
		m, c := main.Machine, main.Cluster
		return &keys{trustOf(m.CA.Crt, m.Accepted...), trustOf(c.CA.Crt, c.Accepted...), trustOf(c.Etcd.CA.Crt), m.Token, c.Token}
	})
}

// sameAtBoot reports whether two configs agree on what Talos takes only at a boot.
func (k *keys) sameAtBoot(other *keys) bool {
	return k.token == other.token && slices.Equal(slices.Sorted(slices.Values(k.etcd.accepted)), slices.Sorted(slices.Values(other.etcd.accepted)))
}

func clientOf(certificate, trusted []byte, candidates [][]byte) trust {
	leaf, client := must(x509.ParseCertificate([]byte(certificates(certificate)[0]))), trust{accepted: certificates(trusted)}
	for _, ca := range certificates(slices.Concat(candidates...)) {
		if leaf.CheckSignatureFrom(must(x509.ParseCertificate([]byte(ca)))) == nil {
			client.issuer = ca
		}
	}
	return client
}

func talosClient(id *talos.Identity) trust {
	return memo(&clients, id.KeysDigest(), func() trust {
		minted, decode := must(id.Talosconfig("lab", nil, time.Hour)).Contexts["lab"], base64.StdEncoding.DecodeString
		candidates, _ := id.EveryCA()
		return clientOf(must(decode(minted.Crt)), must(decode(minted.CA)), candidates)
	})
}

func kubernetesClient(target kube.Target) trust {
	if len(target.EveryCA) == 1 {
		return trustOf(target.CA)
	}
	certificate, _, err := target.Mint(time.Hour)
	return clientOf(must(certificate, err), target.CA, target.EveryCA)
}

// judgeKeys comes after a machine has booted or taken a config. It must still work together with every other that runs.
func (w *World) judgeKeys(m *Machine) {
	for _, other := range w.Machines() {
		if other.Power != cluster.Running || other.config.throwaway || !m.isControlPlane() && !other.isControlPlane() {
			continue
		}
		a, b := m.config.keys, other.config.keys
		if !a.talos.meets(b.talos) || !a.kubernetes.meets(b.kubernetes) || m.isControlPlane() && other.isControlPlane() && !a.etcd.meets(b.etcd) {
			w.Violate(13, "%s and %s refuse each other's certificates", m.Name, other.Name)
		}
	}
}

// takeKeys does what a machine that is up does with its keys.
func (w *World) takeKeys(m *Machine) {
	k := m.config.keys
	if m.judged != k {
		m.judged = k
		w.judgeKeys(m)
	}
	if m.isControlPlane() && m.published != k && w.HasQuorum() {
		m.published, w.bootstrapTokens[k.bootstrapToken] = k, true
	}
	// A worker's API gets its certificate from a control plane that has the same token. Here, one that is off will do.
	if !m.hasAPI {
		controlPlanes := w.Machines(api.ControlPlanePool)
		m.hasAPI = len(controlPlanes) == 0 || slices.ContainsFunc(controlPlanes, func(other *Machine) bool {
			return other == m || other.config.throwaway || other.config.keys.token == k.token
		})
	}
	if !slices.Contains(k.kubernetes.accepted, m.kubeletIssuer) && w.bootstrapTokens[k.bootstrapToken] {
		m.kubeletIssuer = w.apiServer().issuer
	}
}

// apiServer returns the side of the first control plane that can answer.
func (w *World) apiServer() trust {
	for _, member := range w.members {
		if member.machine.isUp() {
			return member.machine.config.keys.kubernetes
		}
	}
	return trust{}
}

// OpenToLeaver names what the Leaver can still open, or get into with the keys in any commit.
func (w *World) OpenToLeaver() (open []string) {
	for _, name := range []string{secrets.TalosFile, secrets.CredentialsFile} {
		if slices.Contains(secrets.RecipientsIn(w.Committed(name)), Leaver) {
			open = append(open, name)
		}
	}
	seen := map[string]bool{}
	for _, c := range w.remote.commits {
		if text := c.files[secrets.TalosFile]; !seen[string(text)] && slices.Contains(secrets.RecipientsIn(text), Leaver) {
			seen[string(text)] = true
			open = append(open, w.openTo(string(decrypt(text)))...)
		}
	}
	return open
}

// OpenToFirstKeys names what the keys that the cluster began with get into.
func (w *World) OpenToFirstKeys() []string { return w.openTo(string(nthGeneration(0).plain)) }

func (w *World) openTo(identity string) (open []string) {
	knows := func(ca string) bool {
		return strings.Contains(identity, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(ca)})))
	}
	for _, m := range w.Machines() {
		k := m.config.keys
		if m.Power == cluster.Running && (strings.Contains(identity, k.token) || slices.ContainsFunc(slices.Concat(k.talos.accepted, k.kubernetes.accepted, k.etcd.accepted), knows)) {
			open = append(open, m.Name)
		}
	}
	for token := range w.bootstrapTokens {
		if w.HasQuorum() && strings.Contains(identity, token) {
			open = append(open, "a bootstrap token")
		}
	}
	return open
}

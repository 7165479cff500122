package talos

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// ServesKeys returns why the node's API does not go by the keys of a phase yet. A worker has those from a control plane,
// some time after it has accepted its config.
func (n Node) ServesKeys(ctx context.Context, phase cluster.Phase) error {
	served, err := read(ctx, n, func(ctx context.Context, c *client.Client) (*secrets.API, error) {
		return safe.StateGetByID[*secrets.API](ctx, c.COSI, secrets.APIID)
	})
	if err != nil {
		return err
	}
	var accepted []byte
	for _, ca := range served.TypedSpec().AcceptedCAs {
		accepted = append(accepted, ca.Crt...)
	}
	k := n.client.identity.keysAt(phase)
	for _, b := range n.client.identity.bundles() {
		if wanted := k.talosCA != nil || b.Certs.OS == k.Certs.OS; bytes.Contains(accepted, b.Certs.OS.Crt) != wanted {
			return errors.New("its Talos API still accepts the CAs from before")
		}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(k.Certs.OS.Crt)
	certificate, err := served.TypedSpec().Server.GetCert()
	if err == nil {
		_, err = certificate.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: certificate.NotBefore.Add(time.Hour)})
	}
	if err != nil {
		return errors.New("its Talos API still has a certificate from the other CA")
	}
	return nil
}

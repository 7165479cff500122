package talos

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/netip"
	"slices"

	pki "github.com/siderolabs/crypto/x509"
	securityapi "github.com/siderolabs/talos/pkg/machinery/api/security"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// trustd signs the certificate of a real worker's API. A simulated worker needs none.
type trustd struct {
	securityapi.UnimplementedSecurityServiceServer
	n *node
}

// serveTrustd serves an address for as long as ctx lasts. It needs the lock.
func (n *node) serveTrustd(ctx context.Context, address netip.Addr) {
	listener, err := n.listen(netip.AddrPortFrom(address, constants.TrustdPort))
	if err != nil {
		n.m.logf("trustd: %v", err)
		return
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (current *tls.Config, _ error) {
		n.w.locked(func() { current = n.tls.Clone() })
		current.ClientAuth, current.VerifyConnection = tls.NoClientCert, nil
		return current, nil
	}})))
	securityapi.RegisterSecurityServiceServer(server, trustd{n: n})
	gated := &gatedListener{Listener: listener, pause: &n.m.pause}
	gated.ctx, gated.end = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = gated.Close() })
	go func() { _ = server.Serve(gated) }() // It ends with the listener.
}

func (t trustd) Certificate(ctx context.Context, in *securityapi.CertificateRequest) (*securityapi.CertificateResponse, error) {
	_, cfg := t.n.current()
	if !isControlPlane(cfg) {
		return nil, status.Error(codes.Unavailable, "this machine is no control plane")
	}
	security := cfg.Machine().Security()
	if !slices.Equal(metadata.ValueFromIncomingContext(ctx, "token"), []string{security.Token()}) {
		return nil, status.Error(codes.Unauthenticated, "invalid token")
	}
	signed, err := pki.NewCertificateFromCSRBytes(security.IssuingCA().Crt, security.IssuingCA().Key, in.Csr,
		pki.KeyUsage(x509.KeyUsageDigitalSignature), pki.ExtKeyUsage([]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}),
		pki.OverrideSubject(func(subject *pkix.Name) { subject.Organization = nil }))
	if err != nil {
		return nil, status.Errorf(codes.Internal, "failed to sign CSR: %s", err)
	}
	return &securityapi.CertificateResponse{Ca: kube.Bundle(security.IssuingCA(), security.AcceptedCAs()), Crt: signed.X509CertificatePEM}, nil
}

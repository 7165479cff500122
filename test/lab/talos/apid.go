package talos

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	pki "github.com/siderolabs/crypto/x509"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	storageapi "github.com/siderolabs/talos/pkg/machinery/api/storage"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

func (n *node) newServer() *grpc.Server {
	options := []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (current *tls.Config, _ error) {
			n.w.locked(func() { current = n.tls })
			return current, nil
		}})),
		grpc.UnaryInterceptor(n.routeCall), grpc.StreamInterceptor(n.routeStream), grpc.MaxRecvMsgSize(constants.GRPCMaxMessageSize),
	}
	if n.w.hasRealNodes() {
		options = append(options, grpc.UnknownServiceHandler(unknownService))
	}
	server := grpc.NewServer(options...)
	machineapi.RegisterMachineServiceServer(server, machineService{})
	machineapi.RegisterImageServiceServer(server, imageService{})
	machineapi.RegisterLifecycleServiceServer(server, lifecycleService{})
	storageapi.RegisterStorageServiceServer(server, storageService{})
	cosiapi.RegisterStateServer(server, stateService{})
	return server
}

// certify gets the API a certificate that fits the config, and reports whether it has one.
// A worker has no key to sign it with, and so waits for a control plane.
func (n *node) certify(cfg config.Provider, done *progress) bool {
	if n.tls != nil && done.certified == cfg {
		return true
	}
	signer := cfg
	if cfg != nil && !isControlPlane(cfg) {
		n.w.locked(func() {
			signer = n.m.cluster.signer(func(theirs config.Provider) bool {
				return theirs.Machine().Security().Token() == cfg.Machine().Security().Token() && accepts(cfg, theirs)
			})
		})
		if signer == nil {
			return false
		}
	}
	serverTLS, err := n.serverTLS(cfg, signer)
	if err != nil {
		n.m.logf("apid: %v", err)
		return false
	}
	done.certified = cfg
	if n.w.hasRealNodes() && isControlPlane(cfg) {
		server := n.apiServerAddress(n.network, cfg)
		n.tasks.Go(func() { kube.AdmitRealKubelets(n.ctx, server, cfg, n.m.logf) })
	}
	n.w.locked(func() { n.tls, n.signer = serverTLS, signer })
	return true
}

// talosCAs returns those that a config accepts. A worker's API goes by those of the control plane that has signed for it.
func talosCAs(cfg config.Provider) []byte {
	return kube.Bundle(cfg.Machine().Security().IssuingCA(), cfg.Machine().Security().AcceptedCAs())
}

func accepts(cfg, other config.Provider) bool {
	return bytes.Contains(talosCAs(cfg), other.Machine().Security().IssuingCA().Crt)
}

func (n *node) serverTLS(cfg, signer config.Provider) (*tls.Config, error) {
	id := kube.Identity{Name: n.network.hostname, Hosts: n.network.names()}
	result := &tls.Config{MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}}
	if cfg == nil {
		ca, err := pki.NewSelfSignedCertificateAuthority(pki.ECDSA(true))
		if err != nil {
			return nil, err
		}
		id.CA = pki.NewCertificateAndKeyFromCertificateAuthority(ca)
	} else {
		security := cfg.Machine().Security()
		id.CA, id.Hosts = signer.Machine().Security().IssuingCA(), append(id.Hosts, security.CertSANs()...)
		result.ClientAuth, result.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		result.ClientCAs.AppendCertsFromPEM(talosCAs(signer))
		result.VerifyConnection = func(state tls.ConnectionState) error {
			if !slices.Equal(state.PeerCertificates[0].ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}) {
				return errors.New("the certificate is not for client authentication alone")
			}
			return nil
		}
	}
	crt, key, err := id.Issue()
	if err != nil {
		return nil, err
	}
	if cfg != nil {
		served := secrets.NewAPI()
		*served.TypedSpec() = secrets.APICertsSpec{AcceptedCAs: []*pki.PEMEncodedCertificate{{Crt: talosCAs(signer)}}, Server: &kube.CA{Crt: crt, Key: key}}
		n.put(served)
	}
	pair, err := tls.X509KeyPair(crt, key)
	result.Certificates = []tls.Certificate{pair}
	return result, err
}

// listenOn makes the API listen on just these addresses, and reports whether it does. It needs the lock.
func (n *node) listenOn(addresses []netip.Addr) bool {
	if n.ctx.Err() != nil {
		addresses = nil
	}
	for address, listener := range n.listeners {
		if !slices.Contains(addresses, address) {
			_ = listener.Close()
			delete(n.listeners, address)
			delete(n.w.listening, address)
		}
	}
	for _, address := range addresses {
		if n.listeners[address] != nil {
			continue
		}
		listener, err := n.listen(netip.AddrPortFrom(address, constants.ApidPort))
		if err != nil {
			n.m.logf("apid: %v", err)
			return false
		}
		gated := &gatedListener{Listener: listener, pause: &n.m.pause}
		gated.ctx, gated.end = context.WithCancel(n.ctx)
		n.listeners[address], n.w.listening[address] = gated, n
		go func() { _ = n.server.Serve(gated) }() // It ends with the listener.
		if n.w.hasRealNodes() {
			// The first control plane keeps the VIP's port. Without it, workers find the others in Kubernetes.
			for _, address := range append([]netip.Addr{address}, n.network.vips...) {
				n.serveTrustd(gated.ctx, address)
			}
		}
	}
	return true
}

// A gatedListener accepts connections on which nothing moves while the machine hangs, and which end with it.
type gatedListener struct {
	net.Listener
	pause *kube.Pause
	ctx   context.Context
	end   context.CancelFunc
}

func (l *gatedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	gated := &gatedConn{Conn: conn, pause: l.pause}
	gated.ctx, gated.end = context.WithCancel(l.ctx)
	context.AfterFunc(gated.ctx, func() { _ = conn.Close() })
	return gated, nil
}

func (l *gatedListener) Close() error {
	l.end()
	return l.Listener.Close()
}

type gatedConn struct {
	net.Conn
	pause *kube.Pause
	ctx   context.Context
	end   context.CancelFunc
}

func (c *gatedConn) Read(p []byte) (int, error) {
	count, err := c.Conn.Read(p)
	if err == nil && !c.pause.Wait(c.ctx) {
		return 0, net.ErrClosed
	}
	return count, err
}

func (c *gatedConn) Write(p []byte) (int, error) {
	if !c.pause.Wait(c.ctx) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *gatedConn) Close() error {
	c.end()
	return nil
}

// afterAnswer returns once the answer to a call has had time to leave, or false if the node ended first.
func (n *node) afterAnswer(call context.Context) bool {
	kube.Sleep(call, 2*time.Second)
	return kube.Sleep(n.ctx, 200*time.Millisecond) && n.m.pause.Wait(n.ctx)
}

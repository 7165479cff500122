// Package kube is the Kubernetes of a simulated Talos cluster: the real control-plane programs, configured
// as Talos configures them, and a kubelet that runs no containers.
package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	pki "github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// A CA is a certificate authority as a machine config holds it.
type CA = pki.PEMEncodedCertificateAndKey

// An Identity describes a certificate. It is good for clients, and with Hosts for servers too.
type Identity struct {
	CA     *CA
	Name   string
	Groups []string
	Hosts  []string
	// Lifetime is a year when zero.
	Lifetime time.Duration
}

// Issue makes a key and its certificate, both in PEM.
func (id Identity) Issue() (crt, key []byte, err error) {
	if id.CA == nil {
		return nil, nil, errors.New("the config lacks a certificate authority for " + id.Name)
	}
	ca, err := pki.NewCertificateAuthorityFromCertificateAndKey(id.CA)
	if err != nil {
		return nil, nil, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if id.Lifetime == 0 {
		id.Lifetime = 365 * 24 * time.Hour
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.Name, Organization: id.Groups},
		NotBefore:   time.Now().Add(-10 * time.Second),
		NotAfter:    time.Now().Add(id.Lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(id.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range id.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if crt, err = x509.CreateCertificate(rand.Reader, template, ca.Crt, private.Public(), ca.Key); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalECPrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: crt}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), nil
}

// Bundle joins the certificates of an issuing and of the accepted authorities.
func Bundle(issuing *CA, accepted []*pki.PEMEncodedCertificate) []byte {
	var bundle []byte
	if issuing != nil {
		bundle = append(bundle, issuing.Crt...)
	}
	for _, ca := range accepted {
		bundle = append(bundle, ca.Crt...)
	}
	return bundle
}

func roots(cfg config.Provider) []byte {
	return Bundle(cfg.Cluster().IssuingCA(), cfg.Cluster().AcceptedCAs())
}

func talosAdmin(cfg config.Provider) Identity {
	return Identity{
		CA:     cfg.Cluster().IssuingCA(),
		Name:   constants.KubernetesTalosAdminCertCommonName,
		Groups: []string{constants.KubernetesAdminCertOrganization},
	}
}

// AdminKubeconfig is what a control plane with this config hands out.
func AdminKubeconfig(cfg config.Provider) ([]byte, error) {
	cluster, admin := cfg.Cluster(), cfg.Cluster().AdminKubeconfig()
	crt, key, err := Identity{
		CA: cluster.IssuingCA(), Name: admin.CommonName(), Groups: []string{admin.CertOrganization()}, Lifetime: admin.CertLifetime(),
	}.Issue()
	if err != nil {
		return nil, err
	}
	return kubeconfig(cluster.Name(), "admin",
		&clientcmdapi.Cluster{Server: cluster.Endpoint().String(), CertificateAuthorityData: roots(cfg)},
		&clientcmdapi.AuthInfo{ClientCertificateData: crt, ClientKeyData: key})
}

func kubeconfig(name, user string, cluster *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) ([]byte, error) {
	user += "@" + name
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: auth},
		Contexts:       map[string]*clientcmdapi.Context{user: {Cluster: name, AuthInfo: user, Namespace: "default"}},
		CurrentContext: user,
	})
}

// connect describes a client that reaches the lab only, and whose connections end with ctx.
func connect(ctx context.Context, server string, roots []byte, id Identity) (*rest.Config, error) {
	crt, key, err := id.Issue()
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:            server,
		TLSClientConfig: rest.TLSClientConfig{CAData: roots, CertData: crt, KeyData: key},
		ContentConfig:   rest.ContentConfig{ContentType: "application/vnd.kubernetes.protobuf"},
		QPS:             -1,
		Timeout:         10 * time.Second,
		UserAgent:       "talos",
		WarningHandler:  rest.NoWarnings{},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
		Dial: func(dialCtx context.Context, _, address string) (net.Conn, error) {
			conn, err := dialLoopback(dialCtx, address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}, nil
}

// connectAdmin is how Talos itself reaches an API server, whatever address that has.
func connectAdmin(ctx context.Context, server netip.AddrPort, cfg config.Provider) (*rest.Config, error) {
	client, err := connect(ctx, "https://"+server.String(), roots(cfg), talosAdmin(cfg))
	if err != nil {
		return nil, err
	}
	client.ServerName = "kubernetes"
	return client, nil
}

// isolated reports whether an address is in a lab with real nodes.
func isolated(address netip.Addr) bool { return guest.IsolatedNet.Contains(address) }

// dialLoopback also reaches the isolated network, but only from inside it, where its first address can be bound.
func dialLoopback(ctx context.Context, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !target.Addr().Is4() || (!target.Addr().IsLoopback() && !isolated(target.Addr())) {
		return nil, fmt.Errorf("dial tcp %s: network is unreachable", address)
	}
	// Clients dial from 127.0.0.1. The lab's own first address tells its connections from theirs.
	lab := target.Addr().As4()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(lab[0], lab[1], 0, 1)}}
	return dialer.DialContext(ctx, "tcp4", target.String())
}

package autoscaler

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler/wire"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// TLSFiles are the paths of the server's certificate and key, and of the CA that signs its clients.
type TLSFiles struct{ Cert, Key, ClientCA string }

// Check reports whether the files can be used.
func (f TLSFiles) Check() error {
	_, err := f.load()
	return err
}

func (f TLSFiles) load() (*tls.Config, error) {
	if f.Cert == "" || f.Key == "" || f.ClientCA == "" {
		return nil, hint.With(errors.New("the autoscaler is served over mutual TLS only"), "give a certificate, its key, and the CA of the autoscaler's certificate")
	}
	pair, err := tls.LoadX509KeyPair(f.Cert, f.Key)
	if err != nil {
		return nil, fmt.Errorf("load the certificate %s with the key %s: %w", f.Cert, f.Key, err)
	}
	authority, err := os.ReadFile(f.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("read the autoscaler's CA: %w", err)
	}
	clients := x509.NewCertPool()
	if !clients.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("read the autoscaler's CA: %s holds no certificate in PEM form", f.ClientCA)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
	}, nil
}

// Serve answers until ctx ends, waits for its runs, and closes the listener. It may be called again afterwards, with a new listener.
func (s *Scaler) Serve(ctx context.Context, listener net.Listener, files TLSFiles) error {
	config, err := files.load()
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	// Connections are few, so each can read the files anew.
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return files.load() }
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.WaitForHandlers(true))

	serving, stop := context.WithCancel(ctx)
	wire.RegisterCloudProviderServer(server, &service{Scaler: s, serving: serving})
	context.AfterFunc(serving, server.Stop)
	err = server.Serve(listener)
	stop()
	server.Stop()
	s.forget()
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("serve the autoscaler: %w", err)
}

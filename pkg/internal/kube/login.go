package kube

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// checkLogin passes over a context that would log in to a server which is not shown to be ours. Another cluster's
// login may open a browser, ask for a password or never end.
func checkLogin(ctx context.Context, raw clientcmdapi.Config, name string, ca []byte) error {
	config, err := clientcmd.NewNonInteractiveClientConfig(raw, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil || !logsIn(config) || pinsCA(config, ca) || servesWithCA(ctx, config, ca) {
		// A config that cannot be read runs no login, and its error comes when it is used.
		return nil
	}
	return fmt.Errorf("context %q %w (it has another CA; if it is a proxy to this cluster, name it with --context, which runs its login)", name, errElsewhere)
}

// logsIn includes a context with no credentials, for which kubectl asks on the terminal.
func logsIn(config *rest.Config) bool {
	hasCredentials := config.BearerToken+config.BearerTokenFile+config.Username+config.CertFile != "" || len(config.CertData) > 0
	return config.ExecProvider != nil || config.AuthProvider != nil || !hasCredentials && rest.IsConfigTransportTLS(*config)
}

// servesWithCA asks, with no credentials, whether the server has a certificate from our CA. Only a config that would
// accept one is worth the call.
func servesWithCA(ctx context.Context, config *rest.Config, ca []byte) bool {
	config = rest.AnonymousClientConfig(config)
	if rest.LoadTLSFiles(config) != nil || !config.Insecure && !bytes.Contains(config.CAData, bytes.TrimSpace(ca)) {
		return false
	}
	config.Timeout = probeTimeout
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return false
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("version").String(), nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	roots := x509.NewCertPool()
	if response.TLS == nil || !roots.AppendCertsFromPEM(ca) {
		return false
	}
	_, err = response.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots})
	return err == nil
}

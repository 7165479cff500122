package proxmox

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

const (
	urlHint   = "hint: set proxmox.url in cluster.yaml to the address of a host's web interface, such as https://pve1.example:8006"
	tokenHint = "hint: store the token's id (user@realm!name) with `kubectl pools secrets set proxmox.token_id` and its secret with " +
		"`kubectl pools secrets set proxmox.token_secret`; both read the value from standard input"
)

// A connection is all that a request needs to reach the API.
type connection struct {
	// servers are the URLs without the API's path, and server is the one in use.
	servers []string
	server  string
	token   token
	http    *http.Client
}

func (c connection) via(server string) *connection {
	c.server = server
	return &c
}

func newConnection(settings api.Proxmox, dir string, credentials provider.Credentials) (*connection, error) {
	var servers []string
	for _, text := range append([]string{settings.URL}, settings.FurtherURLs...) {
		server, err := url.Parse(text)
		if err != nil || server.Scheme != "https" || server.Host == "" {
			return nil, errors.New("proxmox.url is not an https URL\n" + urlHint)
		}
		// People paste the URL from a browser or from another tool's settings.
		servers = append(servers, "https://"+server.Host+strings.TrimSuffix(strings.TrimRight(server.EscapedPath(), "/"), apiPath))
	}
	token, err := findToken(credentials)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: settings.Insecure, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if settings.CAFile != "" {
		if config.RootCAs, err = readCA(dir, settings.CAFile); err != nil {
			return nil, hint.With(fmt.Errorf("read proxmox.ca_file: %w", err), "copy /etc/pve/pve-root-ca.pem from a host to that path")
		}
	}
	return &connection{
		servers: servers,
		server:  servers[0],
		token:   token,
		http: &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				TLSClientConfig:     config,
				MaxIdleConnsPerHost: 2 * parallelReads,
				// Each pass of watch has a provider of its own, whose connections must not pile up.
				IdleConnTimeout: 2 * time.Second,
			},
			// The API never redirects, and the token is for this server only.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

func readCA(dir, path string) (*x509.CertPool, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// A token is an API token. Errors quote its source and neither part, since people mix the two up.
type token struct {
	id, secret, source string
}

var (
	tokenID     = regexp.MustCompile(`^[^\s=]+@[\w.-]+![\w.-]+$`)
	tokenSecret = regexp.MustCompile(`^[[:graph:]]+$`)
)

func findToken(credentials provider.Credentials) (token, error) {
	id, secret, _ := strings.Cut(strings.TrimPrefix(os.Getenv("PROXMOX_VE_API_TOKEN"), "PVEAPIToken="), "=")
	for _, t := range []token{
		{credentials("proxmox.token_id"), credentials("proxmox.token_secret"), "the credentials file"},
		{id, secret, "PROXMOX_VE_API_TOKEN"},
		{os.Getenv("PM_API_TOKEN_ID"), os.Getenv("PM_API_TOKEN_SECRET"), "PM_API_TOKEN_ID and PM_API_TOKEN_SECRET"},
	} {
		t.id, t.secret = strings.TrimSpace(t.id), strings.TrimSpace(t.secret)
		switch {
		case t.id == "" && t.secret == "":
			continue
		case !tokenID.MatchString(t.id):
			return token{}, fmt.Errorf("the Proxmox API token from %s has no id of the form user@realm!name\n%s", t.source, tokenHint)
		case !tokenSecret.MatchString(t.secret):
			return token{}, fmt.Errorf("the Proxmox API token from %s has no secret, or one with white space in it\n%s", t.source, tokenHint)
		}
		return t, nil
	}
	return token{}, errors.New("no Proxmox API token is set\n" + tokenHint + ". Or set PROXMOX_VE_API_TOKEN to user@realm!name=secret")
}

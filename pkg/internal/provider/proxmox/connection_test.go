package proxmox

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

const testSecret = "0f9a7c1e-hush"

func credentialsOf(id, secret string) provider.Credentials {
	return func(key string) string {
		return map[string]string{"proxmox.token_id": id, "proxmox.token_secret": secret}[key]
	}
}

func TestFindToken(t *testing.T) {
	for _, tt := range []struct{ name, id, secret, whole, envID, want string }{
		{name: "the file comes first", id: "a@pve!file\n", secret: testSecret + "\r\n", whole: "a@pve!whole=x", want: "a@pve!file"},
		{name: "then the one variable", whole: "a@pve!whole=" + testSecret, envID: "a@pve!pair", want: "a@pve!whole"},
		{name: "pasted from a header", whole: "PVEAPIToken=a@b.example@oidc!x=" + testSecret, want: "a@b.example@oidc!x"},
		{name: "then the pair", envID: "a@pve!pair", want: "a@pve!pair"},
		{name: "none", want: "no Proxmox API token is set\nhint: "},
		{name: "half of it", id: "a@pve!file", whole: "a@pve!whole=x", want: "from the credentials file has no secret"},
		{name: "swapped", id: testSecret, secret: "a@pve!file", want: "has no id of the form user@realm!name"},
		{name: "a bare secret", whole: testSecret, want: "from PROXMOX_VE_API_TOKEN has no id"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Setenv("PROXMOX_VE_API_TOKEN", tt.whole)
			t.Setenv("PM_API_TOKEN_ID", tt.envID)
			t.Setenv("PM_API_TOKEN_SECRET", "")
			if tt.envID != "" {
				t.Setenv("PM_API_TOKEN_SECRET", testSecret)
			}
			got, err := findToken(credentialsOf(tt.id, tt.secret))
			if err == nil && (got.id != tt.want || got.secret != testSecret) {
				t.Errorf("got %+v; want %s", got, tt.want)
			}
			if err != nil && (!strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), testSecret)) {
				t.Errorf("error is %q; want %q and no secret", err, tt.want)
			}
		})
	}
}

// stub returns a provider for a server that is nothing but the handler.
func stub(t *testing.T, handler http.HandlerFunc, change func(*api.Proxmox, *httptest.Server)) *Provider {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	settings := &api.Proxmox{URL: server.URL, Insecure: true}
	if change != nil {
		change(settings, server)
	}
	return New(&api.Cluster{Proxmox: settings}, t.TempDir(), testOwner, credentialsOf("a@pve!x", testSecret))
}

func TestWrongSettingsAreExplainedAndNotRetried(t *testing.T) {
	for _, tt := range []struct {
		name   string
		status int
		body   string
		change func(*api.Proxmox, *httptest.Server)
		want   string
	}{
		{name: "wrong token", status: 401, want: "rejects the API token from the credentials file"},
		{name: "another service", status: 404, want: "not the Proxmox VE API\nhint: set proxmox.url"},
		{name: "a redirect", status: 302, want: "not the Proxmox VE API"},
		{name: "a web page", status: 200, body: "<html>", want: "not that of the Proxmox VE API"},
		{name: "untrusted", change: func(p *api.Proxmox, _ *httptest.Server) { p.Insecure = false }, want: "name it in proxmox.ca_file"},
		{name: "no CA file", change: func(p *api.Proxmox, _ *httptest.Server) { p.CAFile = "ca.pem" }, want: "read proxmox.ca_file"},
		{name: "closed port", change: func(_ *api.Proxmox, s *httptest.Server) { s.Close() }, want: "refused\nhint: check that the host is up"},
		{name: "no scheme", change: func(p *api.Proxmox, _ *httptest.Server) { p.URL = p.URL[len("https://"):] }, want: "not an https URL"},
		{name: "silent", status: -1, want: "no answer within 10s"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			p := stub(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				if tt.status < 0 {
					<-r.Context().Done()
					return
				}
				w.Header().Set("Location", "/login")
				w.WriteHeader(tt.status)
				_, _ = io.WriteString(w, tt.body)
			}, tt.change)
			_, err := p.Observe(t.Context(), nil)
			if err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), testSecret) {
				t.Errorf("error is %q; want %q and no secret", err, tt.want)
			}
			if n := requests.Load(); n > 2 {
				t.Errorf("%d requests; want no more than the first two", n)
			}
		})
	}
}

func TestURLAsPeoplePasteIt(t *testing.T) {
	for _, tail := range []string{"", "/", "/api2/json", "/api2/json/", "/#v1:0:18:4:::::::"} {
		p := stub(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/api2/json/version" {
				w.WriteHeader(http.StatusNotImplemented)
			}
		}, func(p *api.Proxmox, _ *httptest.Server) { p.URL += tail })
		if err := p.api.get(t.Context(), "/version", nil); err != nil {
			t.Errorf("with %q: %v", tail, err)
		}
	}
}

func TestUploadFollowsTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p := stub(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}, nil)
	if _, err := p.api.uploadISO(ctx, "pve1", "local", "a.iso", []byte("image")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; want the context's error", err)
	}
}

func TestTaskOutcomes(t *testing.T) {
	for exit, wantOK := range map[string]bool{"OK": true, "WARNINGS: 2": true, "unexpected status": false, "": false} {
		p := stub(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"data":{"status":"stopped","exitstatus":"`+exit+`"}}`)
		}, nil)
		if err := p.api.await(t.Context(), "UPID:pve1:00000001:00000001:00000001:qmstart:100:a@pve!x:"); (err == nil) != wantOK {
			t.Errorf("exit status %q gives %v", exit, err)
		}
	}
}

func TestOnlyBusyTasksAreRetried(t *testing.T) {
	for exit, wantTries := range map[string]int{
		"unable to create VM 100 - cfs-lock 'storage-ceph' error: got lock request timeout":                     2,
		"unable to create VM 100 - can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout": 2,
		"unable to create VM 100 - no space left on device":                                                     1,
	} {
		var polls atomic.Int32
		p := stub(t, func(w http.ResponseWriter, _ *http.Request) {
			status := "OK"
			if polls.Add(1) == 1 {
				status = exit
			}
			_, _ = io.WriteString(w, `{"data":{"status":"stopped","exitstatus":"`+status+`"}}`)
		}, nil)
		err := retryOperation(t.Context(), func() error {
			return p.api.await(t.Context(), "UPID:pve1:00000001:00000001:00000001:qmcreate:100:a@pve!x:")
		})
		if int(polls.Load()) != wantTries || (err == nil) != (wantTries == 2) {
			t.Errorf("%q: %d tries and %v; want %d", exit, polls.Load(), err, wantTries)
		}
	}
}

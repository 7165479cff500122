//go:build linux

package proxmox

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// A relay stands between the provider and the lab, so that a test can act at an exact request.
type relay struct {
	url string

	mu sync.Mutex
	// before runs ahead of each request. after runs once it has taken effect, and may drop the answer.
	before func(*http.Request)
	after  func(*http.Request) (drop bool)
}

func startRelay(t testing.TB, target string) *relay {
	upstream, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: upstream.Scheme, Host: upstream.Host}) },
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: 2 * parallelReads},
		ErrorLog:  quiet,
	}
	r := &relay{}
	proxy.ModifyResponse = func(answer *http.Response) error {
		if _, after := r.hooks(); after != nil && after(answer.Request) {
			return io.EOF
		}
		return nil
	}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if before, _ := r.hooks(); before != nil {
			before(request)
		}
		proxy.ServeHTTP(w, request)
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *relay) hooks() (func(*http.Request), func(*http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.before, r.after
}

// with runs the calls while the hooks are set.
func (r *relay) with(before func(*http.Request), after func(*http.Request) bool, calls func()) {
	set := func(before func(*http.Request), after func(*http.Request) bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.before, r.after = before, after
	}
	set(before, after)
	defer set(nil, nil)
	calls()
}

package cloud

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// How long a request may go without moving a byte. Glance answers an upload only once it is stored.
const (
	readTimeout   = 30 * time.Second
	writeTimeout  = 2 * time.Minute
	streamTimeout = 10 * time.Minute
)

var errSilent = errors.New("no answer came in time")

// A transport returns whole answers, and repeats the requests that are safe to repeat.
type transport struct{ next http.RoundTripper }

func newTransport(config *tls.Config) transport {
	return transport{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: readTimeout,
		MaxIdleConnsPerHost: 64,
		// Apache, which most clouds run, hangs up after five seconds, and would lose a create sent just then.
		IdleConnTimeout: 4 * time.Second,
	}}
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !isRepeatable(req) {
		return t.send(req)
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 25 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 2, RandomizationFactor: 0.3}
	end := time.Now().Add(time.Minute)
	for try := 1; ; try++ {
		resp, err := t.send(req)
		if (err == nil && !isPassingStatus(resp.StatusCode)) || isUntrusted(err) {
			return resp, err
		}
		pause := pauses.NextBackOff()
		if err == nil {
			seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
			pause = max(pause, time.Duration(seconds)*time.Second)
		}
		if try == 9 || time.Until(end) < pause {
			return resp, err
		}
		if err := wait.Pause(req.Context(), pause); err != nil {
			return nil, err
		}
	}
}

// send reads the answer here, so that one that breaks off counts as a failed try.
func (t transport) send(req *http.Request) (*http.Response, error) {
	timeout := writeTimeout
	if isStream(req) {
		timeout = streamTimeout
	} else if req.Method == http.MethodGet || isLogin(req) {
		timeout = readTimeout
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(errSilent) })
	defer watchdog.Stop()

	req = req.Clone(ctx)
	if isStream(req) {
		req.Body = watched{req.Body, func() { watchdog.Reset(timeout) }}
	} else if req.GetBody != nil {
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(watched{resp.Body, func() { watchdog.Reset(timeout) }})
	if err = errors.Join(err, resp.Body.Close()); err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

type watched struct {
	io.ReadCloser
	progress func()
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if n > 0 {
		w.progress()
	}
	return n, err
}

// isStream reports whether the body can be read only once.
func isStream(req *http.Request) bool {
	return req.Body != nil && req.Body != http.NoBody && req.GetBody == nil
}

func isLogin(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, "/auth/tokens") }

func isRepeatable(req *http.Request) bool {
	return isLogin(req) || isIdempotent(req.Method, req.URL.Path)
}

// isIdempotent leaves out the uses of PUT that fail the second time.
func isIdempotent(method, path string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodDelete:
		return true
	case http.MethodPut:
		return !strings.HasSuffix(path, "_router_interface") && !strings.HasSuffix(path, "/file")
	}
	return false
}

func isPassingStatus(status int) bool {
	return status == http.StatusTooManyRequests || (status >= 500 && status != http.StatusNotImplemented)
}

func isUntrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

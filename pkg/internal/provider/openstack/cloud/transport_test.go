package cloud

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

type wire func(*http.Request) (*http.Response, error)

func (w wire) RoundTrip(req *http.Request) (*http.Response, error) { return w(req) }

// slow gives a byte each minute.
type slow struct{ io.Reader }

func (s slow) Read(p []byte) (int, error) {
	<-time.After(time.Minute)
	return s.Reader.Read(p[:1])
}

func TestTransport(t *testing.T) {
	const broken, silent = -1, -2
	for _, tt := range []struct {
		method, path string
		body         io.Reader
		answers      []int
		ok           bool
	}{
		{"GET", "/servers", nil, []int{503, 429, broken, silent, 200}, true},
		{"GET", "/servers", nil, []int{silent, silent}, false},
		{"GET", "/servers", nil, []int{500, 500, 500, 500, 500, 500, 500, 500, 500}, false},
		{"DELETE", "/servers/a", nil, []int{502, 409}, false},
		{"PUT", "/ports/a", strings.NewReader("{}"), []int{504, 200}, true},
		{"POST", "/v3/auth/tokens", strings.NewReader("{}"), []int{503, 200}, true},
		{"POST", "/servers", strings.NewReader("{}"), []int{503}, false},
		{"POST", "/servers", strings.NewReader("{}"), []int{silent}, false},
		{"PUT", "/routers/a/add_router_interface", strings.NewReader("{}"), []int{broken}, false},
		{"PUT", "/images/a/file", slow{strings.NewReader(strings.Repeat("x", 60))}, []int{200}, true},
		{"PUT", "/images/a/file", slow{strings.NewReader("x")}, []int{silent}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries := 0
			next := wire(func(req *http.Request) (*http.Response, error) {
				answer := tt.answers[min(tries, len(tt.answers)-1)]
				tries++
				if req.Body != nil {
					if sent, _ := io.ReadAll(req.Body); len(sent) == 0 {
						t.Error("the body was not sent again")
					}
				}
				if answer == silent || req.Context().Err() != nil {
					<-req.Context().Done()
					return nil, errSilent
				}
				if answer == broken {
					return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
				}
				return &http.Response{StatusCode: answer, Body: http.NoBody}, nil
			})
			req, err := http.NewRequestWithContext(t.Context(), tt.method, tt.path, tt.body)
			if err != nil {
				t.Fatal(err)
			}
			resp, err := transport{next}.RoundTrip(req)
			if ok := err == nil && resp.StatusCode == http.StatusOK; ok != tt.ok || tries != len(tt.answers) {
				t.Errorf("%s %s %v: ok %t after %d tries, %v", tt.method, tt.path, tt.answers, ok, tries, err)
			}
		})
	}
}

func TestCreate(t *testing.T) {
	lost, refused := func() error { return &Error{passing: true} }, func() error { return errors.New("refused") }
	for name, tt := range map[string]struct {
		fault       func() error
		faults      int
		madeAnyway  bool
		wantCreates int
		ok          bool
	}{
		"a lost answer":  {lost, 1, true, 1, true},
		"a lost request": {lost, 2, false, 3, true},
		"an outage":      {lost, 99, false, 7, false},
		"a refusal":      {refused, 1, false, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			creates := 0
			thing, err := Create(t.Context(), func() (string, error) {
				creates++
				if creates <= tt.faults {
					return "", tt.fault()
				}
				return "thing", nil
			}, func() (string, bool, error) { return "thing", tt.madeAnyway, nil })
			if creates != tt.wantCreates || (err == nil && thing == "thing") != tt.ok || IsPassing(err) {
				t.Errorf("%s: %q, %v after %d creates", name, thing, err, creates)
			}
		})
	}
}

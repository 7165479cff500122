package pve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	apiPrefix  = "/api2/json"
	jsonType   = "application/json;charset=UTF-8"
	serverName = "pve-api-daemon/3.0"
	// maxFile is the lab's own limit, since it keeps files in memory.
	maxFile = 64 << 20
)

// A call is one authenticated request.
type call struct {
	method, path string
	token        Token
	params       map[string]string
	// file is the content of an upload.
	file []byte
	// host is the node in the path, if there is one.
	host *host
	// beside holds what the answer has next to "data".
	beside object
}

func (c *call) String() string { return c.method + " " + c.path }

func (c *call) has(name string) bool {
	_, ok := c.params[name]
	return ok
}

func (c *call) flag(name string) bool { return c.params[name] == "1" }

// int returns a parameter that passed its check as an integer.
func (c *call) int(name string, absent int) int {
	if n, err := strconv.Atoi(c.params[name]); err == nil {
		return n
	}
	return absent
}

// ServeHTTP answers one API request, unless a fault gets in the way.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// net/http notices that a client has gone only once the body is read.
	body, err := io.ReadAll(io.LimitReader(r.Body, maxFile+1))
	if err != nil || s.StaySilent(r.Context()) {
		hangUp()
	}

	token, err := s.authenticate(r)
	if err != nil {
		pause(r.Context(), s.opts.AuthDelay)
		s.writeError(w, err)
		return
	}
	c := &call{method: r.Method, path: strings.TrimPrefix(r.URL.Path, apiPrefix), token: token, params: map[string]string{}, beside: object{}}

	mishap := s.drawMishap()
	if mishap != nil && !mishap.after {
		s.strike(w, c, mishap)
		return
	}
	served := func() {}
	if r.Method != http.MethodGet {
		served = s.opts.Write(r.Context(), c.String())
		if r.Context().Err() != nil {
			hangUp()
		}
	}
	answer, err := s.serve(c, r, body)
	served()

	if e := (*apiError)(nil); errors.As(err, &e) && e.breach {
		s.opts.Violation(fmt.Sprintf("request breaks the Proxmox schema: %s: %v", c, e))
	}
	switch {
	case mishap != nil:
		s.strike(w, c, mishap)
	case err != nil:
		log.Printf("proxmox: %s: %v", c, err)
		s.writeError(w, err)
	default:
		if r.Method != http.MethodGet {
			log.Printf("proxmox: %s", c)
		}
		w.Header().Set("Server", serverName)
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		_, _ = w.Write(answer)
	}
}

// hangUp closes the connection without an answer, and does not return.
func hangUp() { panic(http.ErrAbortHandler) }

func (s *Server) serve(c *call, r *http.Request, body []byte) ([]byte, error) {
	maxBody := 512 << 10
	if s.opts.Version < 9 {
		maxBody = 64 << 10
	}
	err := c.decode(r, body, maxBody)

	s.mu.Lock()
	defer s.mu.Unlock()
	if c.method == http.MethodGet {
		s.reads++
	} else {
		s.writes[c.token.ID]++
	}
	if err != nil {
		return nil, err
	}
	if c.beside["data"], err = s.dispatch(c); err != nil {
		return nil, err
	}
	return json.Marshal(c.beside)
}

// decode collects the parameters of the body and the query.
func (c *call) decode(r *http.Request, body []byte, maxBody int) error {
	kind, attrs, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	var err error
	switch {
	case !strings.HasPrefix(r.URL.Path, apiPrefix):
		return malformed(http.StatusNotImplemented, fmt.Sprintf("no such file '%s'", r.URL.Path))
	case len(r.TransferEncoding) > 0:
		return malformed(http.StatusNotImplemented, "chunked transfer encoding not supported")
	case len(body) == 0:
	case c.method != http.MethodPost && c.method != http.MethodPut:
		return malformed(http.StatusNotImplemented, fmt.Sprintf("Unexpected content for method '%s'", c.method))
	case kind == "multipart/form-data" && len(body) <= maxFile:
		err = c.decodeUpload(body, attrs["boundary"])
	case len(body) > maxBody:
		return malformed(http.StatusNotImplemented, "for data too large")
	case kind == "application/json":
		err = c.decodeJSON(body)
	case kind == "" || kind == "application/x-www-form-urlencoded":
		err = c.decodeForm(string(body))
	default:
		err = fmt.Errorf("upload 'Content-Type '%s' not implemented", kind)
	}
	if err == nil {
		err = c.decodeForm(r.URL.RawQuery)
	}
	if err != nil {
		return malformed(http.StatusNotImplemented, err.Error())
	}
	return nil
}

func (c *call) decodeForm(form string) error {
	// Only & separates fields here, while net/url refuses a bare semicolon.
	values, err := url.ParseQuery(strings.ReplaceAll(form, ";", "%3B"))
	for name, list := range values {
		c.params[name] = strings.Join(list, "\x00")
	}
	return err
}

func (c *call) decodeJSON(body []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var values object
	if err := decoder.Decode(&values); err != nil {
		return fmt.Errorf("malformed JSON string: %w", err)
	}
	for name, value := range values {
		switch value := value.(type) {
		case nil:
		case bool:
			c.params[name] = strconv.Itoa(bit(value))
		case string, json.Number:
			c.params[name] = fmt.Sprint(value)
		default:
			c.params[name] = notScalar
		}
	}
	return nil
}

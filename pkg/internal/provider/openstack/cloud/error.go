package cloud

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
)

// ErrNoService is wrapped when the cloud lacks a service, as many lack Octavia.
var ErrNoService = errors.New("the cloud's catalog has no such service")

// An Error is a failed request. It holds neither user data nor a credential, and [gophercloud.ResponseCodeIs] works on it.
type Error struct {
	// Status is 0 if no answer came.
	Status int
	// Type is Neutron's name for the fault, such as "SecurityGroupRuleExists".
	Type string
	// Message is the service's own, in one line.
	Message string

	text, hint string
	passing    bool
}

func (e *Error) Error() string { return strings.TrimSpace(e.text + "\n" + e.hint) }

// Hint tells [hint.Has] of the remedy.
func (e *Error) Hint() string { return e.hint }

// Unwrap returns the status as gophercloud has it.
func (e *Error) Unwrap() error { return gophercloud.ErrUnexpectedResponseCode{Actual: e.Status} }

func errorIn(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return *e
	}
	return Error{}
}

// Status returns the HTTP status of a failed request, or 0.
func Status(err error) int { return errorIn(err).Status }

// IsNotFound reports whether a service answered 404. Keystone's 404 on renewing a token does not count.
func IsNotFound(err error) bool { return Status(err) == http.StatusNotFound }

// IgnoreNotFound returns nil for a 404, as a delete that is repeated gets.
func IgnoreNotFound(err error) error {
	if IsNotFound(err) {
		return nil
	}
	return err
}

// IsPassing reports whether a request that was not repeated may succeed another time. It may have had its effect.
func IsPassing(err error) bool { return errorIn(err).passing }

// IsQuota reports whether a quota of the project is used up.
func IsQuota(err error) bool {
	e := errorIn(err)
	return e.Type == "OverQuota" || e.Status == http.StatusRequestEntityTooLarge ||
		(e.Status == http.StatusForbidden && strings.Contains(strings.ToLower(e.Message), "quota"))
}

func explain(err error, service, method, address string, auth Auth) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	target, _ := url.Parse(address) // it has just been requested
	repeated := service == keystone || isIdempotent(method, target.Path)
	answer, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !answered {
		e := &Error{
			text:    fmt.Sprintf("reach %s at %s: %v", service, target.Host, err),
			hint:    "hint: check the address, the network and HTTPS_PROXY, then run the command again",
			passing: !repeated,
		}
		if isUntrusted(err) {
			e.hint, e.passing = "hint: set openstack.ca_file to the certificate of the cloud's CA", false
		}
		return e
	}

	e := &Error{Status: answer.Actual, passing: !repeated && isPassingStatus(answer.Actual)}
	e.Type, e.Message = readFault(answer.Body)
	if service == keystone {
		// Keystone quotes a login that it finds malformed.
		e.Message = ""
	}
	e.Message = cmp.Or(Scrub(e.Message), http.StatusText(e.Status))
	e.text = fmt.Sprintf("%s answered %d: %s", service, e.Status, e.Message)
	switch {
	case isPassingStatus(e.Status):
		e.hint = "hint: run the command again later; if it lasts, tell the cloud's operator"
		if id := answer.ResponseHeader.Get("X-Openstack-Request-Id"); id != "" {
			e.hint += " of request " + Scrub(id)
		}
	case service == keystone:
		e.text = fmt.Sprintf("log in at %s with %s: %s", auth.URL, auth.Source, e.text)
		e.hint = auth.hint()
		// Keystone answers 404 for a deleted application credential, which must not pass for a deleted server.
		e.Status = http.StatusUnauthorized
	case e.Status == http.StatusUnauthorized:
		e.hint = "hint: check that " + auth.Source + " has no access rules that leave out " + service
	case IsQuota(e):
		e.hint = "hint: free some in the project, or have its quota raised; `openstack quota show --usage` lists it"
	case e.Status == http.StatusForbidden && service == "Octavia":
		e.hint = "hint: check that " + auth.Source + " has the role load-balancer_member in the project"
	case e.Status == http.StatusForbidden && ownersOnly.MatchString(e.Message):
		e.hint = "hint: by default only the project that owns a network may choose a port's address or give it address pairs; " +
			"on a shared network, set openstack.api.load_balancer to octavia and give no addresses"
	case e.Status == http.StatusForbidden:
		e.hint = "hint: check that " + auth.Source + " has the role member in the project, and that the cloud allows this"
	case e.Status == http.StatusNotAcceptable && service == "Nova":
		e.hint = "hint: Nova must have microversion " + computeMicroversion + ", which came with OpenStack Stein"
	}
	return e
}

// ownersOnly finds Neutron's rules for what a project may not do on another's network.
var ownersOnly = regexp.MustCompile(`_port:(allowed_address_pairs|fixed_ips:ip_address)`)

var markup = regexp.MustCompile(`(?s)<head>.*</head>|<h1>.*</h1>|<[^>]*>`)

// readFault knows Octavia's and Glance's flat bodies, the others' under one key, and a web server's page.
func readFault(body []byte) (kind, message string) {
	type fault struct{ Type, Message, Faultstring string }
	var flat fault
	if json.Unmarshal(body, &flat) != nil {
		return "", markup.ReplaceAllString(string(body), " ")
	}
	if message := cmp.Or(flat.Faultstring, flat.Message); message != "" {
		return "", markup.ReplaceAllString(message, " ")
	}
	var nested map[string]fault
	_ = json.Unmarshal(body, &nested) // a key of another shape is left empty
	for _, key := range slices.Sorted(maps.Keys(nested)) {
		if f := nested[key]; f.Message != "" {
			return f.Type, f.Message
		}
	}
	return "", ""
}

var (
	quotedRequest = regexp.MustCompile(`(?s)Value: [{\[].*[}\]]\.?|[{]['"].*[}]`)
	encoded       = regexp.MustCompile(`[A-Za-z0-9+/=]{44,}`)
	unprintable   = regexp.MustCompile(`[\s\pC]+`)
)

// Scrub makes one short line of a message from OpenStack, such as a server's fault, without the request or the
// user data that it may quote.
func Scrub(message string) string {
	message = quotedRequest.ReplaceAllString(message, "[...]")
	message = encoded.ReplaceAllString(message, "[...]")
	line := []rune(strings.TrimSpace(unprintable.ReplaceAllString(message, " ")))
	if limit := 400; len(line) > limit {
		return string(line[:limit]) + "..."
	}
	return string(line)
}

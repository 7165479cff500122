package config

import (
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// checkURL returns the URL without a trailing slash, or nil after recording an error.
// The error never repeats the URL, which may hold a password.
func checkURL(r *report, text string, at *place, example string, schemes ...string) *url.URL {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || !slices.Contains(schemes, u.Scheme) || !isHost(u.Hostname()):
		r.fail(at, "not an %s URL; write it as in %s", strings.Join(schemes, " or "), example)
	case u.User != nil:
		r.fail(at, "the URL holds credentials, which would be committed in clear; remove them")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		r.fail(at, "the URL has a query or fragment; remove everything from the ? or #")
	case strings.HasSuffix(u.Host, ":") || u.Port() != "" && !isPort(u.Port()):
		r.fail(at, "the URL's port is out of range; use 1 to 65535")
	default:
		u.Path = strings.TrimRight(u.Path, "/")
		return u
	}
	return nil
}

func isHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	mistypedAddress := strings.Trim(host, "0123456789.") == ""
	return !mistypedAddress && len(validation.IsDNS1123Subdomain(strings.TrimSuffix(strings.ToLower(host), "."))) == 0
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

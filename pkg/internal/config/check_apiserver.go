package config

import (
	"crypto/tls"
	"math"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// talosSuites are the TLS 1.2 suites that fit the API server's ECDSA key, among those that Talos adds to any list.
var talosSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
}

func checkAPIServer(r *report, k *api.Kubernetes, kubernetes *place) {
	for i, name := range k.CertSANs {
		if !isHost(strings.TrimPrefix(name, "*.")) {
			r.fail(kubernetes.at("cert_sans").item(i), "%s cannot be in a certificate; write a hostname or an IP address, with no scheme or port", quote(name))
		}
	}
	suites := kubernetes.at("api_server_tls_cipher_suites")
	checkCipherSuites(r, k.APIServerTLSCipherSuites, suites)
	if k.AuditLog != nil {
		checkAuditLog(r, k.AuditLog, kubernetes.at("audit_log"))
	}
	if k.OIDC != nil {
		checkOIDC(r, k.OIDC, kubernetes.at("oidc"))
	}
}

// checkSuitesInEffect warns where the API server offers other suites than those that are listed.
func checkSuitesInEffect(r *report, c *api.Cluster, suites *place) {
	listed := c.Kubernetes.APIServerTLSCipherSuites
	var unlisted []string
	for _, id := range talosSuites {
		if name := tls.CipherSuiteName(id); !slices.Contains(listed, name) {
			unlisted = append(unlisted, name)
		}
	}
	switch {
	case len(listed) == 0:
	case semver.Compare(semver.MajorMinor(string(c.Talos.Version)), "v1.14") >= 0:
		r.warn(suites, "from Talos 1.14 on the API server speaks only TLS 1.3, so this list has no effect; remove it")
	case len(unlisted) > 0:
		r.warn(suites, "Talos adds its own suites to this list, so the API server still offers %s; list them too", strings.Join(unlisted, ", "))
	}
}

// checkCipherSuites gives each suite its standard name. Kubernetes knows the suites that Go does.
func checkCipherSuites(r *report, names []string, list *place) {
	var known []string
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		known = append(known, suite.Name)
	}
	for i, name := range names {
		names[i] = strings.ToUpper(strings.TrimSpace(name))
		if strings.HasSuffix(names[i], "_POLY1305") {
			names[i] += "_SHA256"
		}
		switch {
		case !slices.Contains(known, names[i]):
			r.fail(list.item(i), "%s is not a cipher suite that Kubernetes knows; write one IANA name for each item, as in %s", quote(name), tls.CipherSuiteName(talosSuites[0]))
		case slices.ContainsFunc(tls.InsecureCipherSuites(), func(s *tls.CipherSuite) bool { return s.Name == names[i] }):
			r.warn(list.item(i), "%s has known weaknesses; remove it unless a client needs it", names[i])
		}
	}
}

func checkAuditLog(r *report, log *api.AuditLog, section *place) {
	defaults := api.DefaultAuditLog()
	byDefault(section.at("enabled"), &log.Enabled, defaults.Enabled)
	limit := func(key string, value *int, standard int) {
		byDefault(section.at(key), value, standard)
		r.within(section.at(key), *value, 0, math.MaxUint16)
	}
	limit("max_age", &log.MaxAge, defaults.MaxAge)
	limit("max_backup", &log.MaxBackup, defaults.MaxBackup)
	limit("max_size", &log.MaxSize, defaults.MaxSize)
}

func checkOIDC(r *report, oidc *api.OIDC, section *place) {
	const exampleURL = "https://login.example/realms/staff"
	// The URL keeps a trailing slash, since tokens must name their issuer exactly.
	oidc.IssuerURL = strings.TrimSpace(oidc.IssuerURL)
	if at := section.at("issuer_url"); r.require(at, exampleURL) {
		checkURL(r, oidc.IssuerURL, at, exampleURL, "https")
	}
	if at := section.at("client_id"); r.require(at, "kubernetes") && strings.TrimSpace(oidc.ClientID) == "" {
		r.fail(at, "it is empty; give the id that the issuer knows this cluster by")
	}
	if oidc.UsernamePrefix == "" {
		oidc.UsernamePrefix = noUsernamePrefix
	}
	if at := section.at("username_prefix"); !at.present || oidc.UsernamePrefix != noUsernamePrefix {
		checkPrefix(r, oidc.UsernamePrefix, at, "any user, such as system:kube-controller-manager")
	}
	if at := section.at("groups_prefix"); oidc.GroupsClaim != "" {
		checkPrefix(r, oidc.GroupsPrefix, at, "any group, such as system:masters")
	} else if oidc.GroupsPrefix != "" {
		r.fail(at, "without groups_claim users have no groups; add it, as in `groups_claim: groups`")
	}
}

// noUsernamePrefix is Kubernetes's word for none. It has no such word for groups.
const noUsernamePrefix = "-"

// checkPrefix leaves the choice to the user, since any default would either be unsafe or rename those who have roles.
func checkPrefix(r *report, prefix string, at *place, exposed string) {
	const reserved = "system:"
	switch {
	case !at.present:
		r.refuse(at, "is required, since without a prefix the issuer can name %s; add `%s: \"oidc:\"` and put it before the names in your role bindings, "+
			"or add `%[2]s: \"\"` to keep names as they are", exposed, at.name)
	case prefix == "":
	case prefix == noUsernamePrefix || strings.EqualFold(prefix, "none"):
		r.refuse(at, `%s would itself be put before every name; write "" for no prefix, or one such as "oidc:"`, quote(prefix))
	case strings.HasPrefix(prefix, reserved) || strings.HasPrefix(reserved, prefix):
		r.refuse(at, `%s lets the issuer give names that start with %s; choose one such as "oidc:"`, quote(prefix), reserved)
	}
}

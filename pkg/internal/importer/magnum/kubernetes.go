package magnum

import (
	"cmp"
	"strings"

	"golang.org/x/mod/semver"
)

const (
	// oldestKubernetes is the first that Talos 1.12 runs.
	oldestKubernetes = "v1.30"

	apiServerSuites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384," +
		"TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"
	kubeletSuites = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"
)

func tooOld(version string) bool {
	series := semver.MajorMinor("v" + strings.TrimPrefix(version, "v"))
	return series != "" && semver.Compare(series, oldestKubernetes) < 0
}

func (c cluster) convertKubernetes() {
	set := func(value any, keys ...string) { c.Set(value, append([]string{"kubernetes"}, keys...)...) }
	version := cmp.Or(c.text("kube_tag"), c.shown.Get("coe_version").Text(), "v1.25.3")
	if running := c.shown.Get("coe_version"); running.Text() != version {
		running.Drop("kube_tag says the version")
	}
	if tooOld(version) {
		c.Note("kube_tag: Kubernetes %s is too old for Talos, which needs %s or newer", version, oldestKubernetes)
		c.Require(oldestKubernetes+" or newer; Magnum had "+version, "kubernetes", "version")
	} else {
		set(version, "version")
	}
	set(cmp.Or(c.text("calico_ipv4pool"), "10.100.0.0/16"), "pod_cidr")
	set(cmp.Or(c.text("service_cluster_ip_range"), "10.254.0.0/16"), "service_cidr")
	set(c.text("dns_cluster_domain"), "dns_domain")
	set("calico", "cni", "name")
	set(cmp.Or(c.text("calico_tag"), "v3.24.2"), "cni", "version")
	if c.text("calico_tag") == "" {
		c.Note("calico_tag: Magnum's default is older than any Kubernetes that Talos runs; consider a newer kubernetes.cni.version")
	}
	if prefix := c.text("container_infra_prefix"); prefix != "" {
		set(strings.TrimRight(prefix, "/"), "image_prefix")
		c.labels.Get("container_infra_prefix").Note("the registry needs Talos's kubelet image too; other images need a RegistryMirrorConfig patch")
	}
	set(commaList(c.text("api_server_cert_sans")), "cert_sans")
	set(commaList(cmp.Or(c.text("api_server_tls_cipher_suites"), apiServerSuites)), "api_server_tls_cipher_suites")
	set(commaList(cmp.Or(c.text("kubelet_tls_cipher_suites"), kubeletSuites)), "kubelet_tls_cipher_suites")

	set(c.labels.Get("audit_log_enabled").Bool(false), "audit_log", "enabled")
	set(c.number("audit_log_maxage", 30), "audit_log", "max_age")
	set(c.number("audit_log_maxbackup", 10), "audit_log", "max_backup")
	set(c.number("audit_log_maxsize", 100), "audit_log", "max_size")

	for _, key := range []string{"issuer_url", "client_id", "username_claim", "username_prefix", "groups_claim", "groups_prefix"} {
		switch value := c.labels.Get("oidc_" + key); {
		case c.text("oidc_issuer_url") == "":
			value.Drop("it has no effect without oidc_issuer_url")
		case key == "groups_prefix" && c.text("oidc_groups_claim") == "":
			value.Drop("it has no effect without oidc_groups_claim")
		default:
			set(value.Text(), "oidc", key)
		}
	}
	if c.Has("kubernetes", "oidc") {
		c.Require("the audience of the issuer's tokens", "kubernetes", "oidc", "client_id")
		c.Require(`such as "oidc:", or "" for none, as in Magnum, which lets the issuer name any user`, "kubernetes", "oidc", "username_prefix")
	}
	if c.Has("kubernetes", "oidc", "groups_claim") {
		c.Require(`such as "oidc:", or "" for none, as in Magnum, which lets the issuer name system:masters`, "kubernetes", "oidc", "groups_prefix")
	}
}

package config

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// withKubernetes puts keys on line 3, from column 14.
func withKubernetes(keys string) string {
	return with("{version: v1.34.3", "{"+keys+", version: v1.34.3")
}

func TestKubernetesKeysAreNormalised(t *testing.T) {
	for keys, want := range map[string]string{
		"dns_domain: Corp.Example.":                                         `"dns_domain":"corp.example"`,
		"image_prefix: 'registry.example:5000/k8s/'":                        `"image_prefix":"registry.example:5000/k8s"`,
		"cni: {name: Calico, version: 3.29.0}":                              `"cni":{"name":"calico","version":"v3.29.0"}`,
		"cni: {name: none}, kube_proxy: no":                                 `"kube_proxy":false`,
		"audit_log: {max_age: 7}":                                           `"audit_log":{"enabled":true,"max_age":7,"max_backup":10,"max_size":100}`,
		"audit_log: {enabled: false, max_backup: 0}":                        `"audit_log":{"enabled":false,"max_age":30,"max_backup":0,"max_size":100}`,
		"cert_sans: ['*.example', 192.0.2.9]":                               `"cert_sans":["*.example","192.0.2.9"]`,
		"kubelet_tls_cipher_suites: [tls_ecdhe_rsa_with_chacha20_poly1305]": `["TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"]`,
		"oidc: {issuer_url: https://login.example/, client_id: 010}":        `{"issuer_url":"https://login.example/","client_id":"010","username_prefix":"-"}`,
	} {
		f := mustParse(t, withKubernetes(keys))
		got, err := json.Marshal(f.Cluster.Kubernetes)
		if err != nil || !strings.Contains(string(got), want) || len(f.Warnings) > 0 {
			t.Errorf("%s = %s, %v, %q; want %s", keys, got, err, f.Warnings, want)
		}
	}
}

func TestKubernetesKeyMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		"pod_cidr: 192.0.0.0/16":                            "14: kubernetes.pod_cidr: 192.0.0.0/16 overlaps network.cidr",
		"pod_cidr: 10.0.0.0/8":                              "14: kubernetes.pod_cidr: the pod range 10.0.0.0/8 overlaps the service range 10.96.0.0/12",
		"pod_cidr: 10.1.0.0/25":                             "14: kubernetes.pod_cidr: 10.1.0.0/25 cannot be the pod range",
		"pod_cidr: many":                                    `14: kubernetes.pod_cidr: "many" is not a network`,
		"service_cidr: 10.244.1.0/24":                       "14: kubernetes.service_cidr: the pod range 10.244.0.0/16 overlaps",
		"service_cidr: 'fd00::/16'":                         "14: kubernetes.service_cidr: fd00::/16 cannot be the service range",
		"dns_domain: a_b":                                   `14: kubernetes.dns_domain: "a_b" is not a domain`,
		"image_prefix: https://me:hunter2@registry.example": "14: kubernetes.image_prefix: not the start of an image's name",
		"cert_sans: ['api.example:6443']":                   `26: kubernetes.cert_sans[0]: "api.example:6443" cannot be in a certificate`,
		"kubelet_tls_cipher_suites: [AES128-SHA]":           `42: kubernetes.kubelet_tls_cipher_suites[0]: "AES128-SHA" is not a cipher suite`,
		"audit_log: {max_age: -1}":                          "26: kubernetes.audit_log.max_age: -1 is out of range",
		"oidc: {issuer_url: http://a.example, client_id: a, username_prefix: a}": "21: kubernetes.oidc.issuer_url: not an https URL",
		"oidc: {issuer_url: https://a.example, username_prefix: a}":              "14: kubernetes.oidc.client_id: is required",
		"cni: {name: cilium}":               `20: kubernetes.cni.name: "cilium" is not allowed here`,
		"cni: {name: calico}":               "14: kubernetes.cni.version: is required",
		"cni: {name: custom}":               "14: kubernetes.cni.urls: a custom pod network needs its manifests",
		"cni: {version: 1.2.3, name: none}": "20: kubernetes.cni.version: only calico",
		"manifests: [cilium.yaml]":          "26: kubernetes.manifests[0]: a manifest is a file",
		"manifests: ['@gone.yaml']":         `26: kubernetes.manifests[0]: cannot read "gone.yaml"`,
		"manifests: ['@broken.yaml']":       "26: kubernetes.manifests[0]: line 3 of broken.yaml: not valid YAML",
		"manifests: ['@empty.yaml']":        "26: kubernetes.manifests[0]: empty.yaml is empty",
		"manifests: ['@./patches/é.yaml']":  "26: kubernetes.manifests[0]: object 1 of ./patches/é.yaml lacks apiVersion",
	} {
		t.Run(keys, func(t *testing.T) { wantErrors(t, withKubernetes(keys), "3:"+want) })
	}
}

func TestDoubtfulKubernetesKeys(t *testing.T) {
	for want, source := range map[string]string{
		"has room for 4 of the 5 nodes":                        withKubernetes("pod_cidr: 10.1.0.0/22"),
		"Flannel does not replace kube-proxy":                  withKubernetes("kube_proxy: false"),
		"has known weaknesses":                                 withKubernetes("kubelet_tls_cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]"),
		"still offers TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384": withKubernetes("api_server_tls_cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]"),
		"speaks only TLS 1.3":                                  strings.Replace(withKubernetes("api_server_tls_cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]"), "v1.12.6", "v1.14.1", 1),
		"a node has addresses for 253 pods":                    withGPU("max_pods: 300"),
	} {
		if got := mustParse(t, source).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("warnings = %q, want %q", got, want)
		}
	}
	if got := mustParse(t, with("count: 2", "count: 0", "count: 3", "count: 3, schedulable: true")).Warnings; len(got) > 0 {
		t.Errorf("schedulable control planes do not count as workers: %q", got)
	}
}

func TestManifests(t *testing.T) {
	const (
		namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"
		job       = "{apiVersion: batch/v1, kind: Job, metadata: {name: b}, spec: {activeDeadlineSeconds: 9007199254740993}}"
	)
	load := func(content string) (*File, error) {
		return Parse([]byte(withKubernetes("manifests: ['@m.yaml']")), func(string) ([]byte, error) { return []byte(content), nil })
	}
	hash := func(content string) string {
		t.Helper()
		f, err := load(content)
		if err != nil {
			t.Fatal(err)
		}
		objects := f.Cluster.Kubernetes.Manifests[0].Objects
		if len(objects) != 2 || objects[1]["spec"].(map[string]any)["activeDeadlineSeconds"] != int64(9007199254740993) || !slices.Equal(f.Included(), []string{"m.yaml"}) {
			t.Fatalf("objects %v from %q", objects, f.Included())
		}
		if _, err := f.SetCount("gpu", 3); err != nil {
			t.Error(err)
		}
		return f.Cluster.Kubernetes.ManifestsHash()
	}
	plain := namespace + "---\n" + job
	for _, same := range []string{
		"\ufeff---\r\n# Source: chart\r\n---\r\n" + strings.ReplaceAll(plain, "\n", "\r\n") + "\r\n---\r\n",
		namespace + "---\n{apiVersion: v1, kind: List, items: [" + job + "]}",
	} {
		if hash(same) != hash(plain) {
			t.Errorf("the layout changes the hash:\n%s", same)
		}
	}
	if hash(strings.Replace(plain, "name: a", "name: c", 1)) == hash(plain) {
		t.Error("an object does not change the hash")
	}
	for content, want := range map[string]string{
		"hunter2": "something other than Kubernetes objects", "{kind: List, items: [hunter2]}": "lacks apiVersion",
	} {
		if _, err := load(content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", content, err, want)
		}
	}
}

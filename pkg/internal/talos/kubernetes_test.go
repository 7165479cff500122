package talos

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestKubernetesKeys(t *testing.T) {
	type k8s = api.Kubernetes
	const suite = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	const mirrors = "RegistryMirrorConfig/factory.example RegistryMirrorConfig/ghcr.io RegistryMirrorConfig/registry.k8s.io "
	for _, tt := range []struct {
		name, pool string
		kubernetes k8s
		maxPods    int
		// paths are all that changes, fixed is the key that a live cluster refuses, and text is then in the config.
		paths, fixed, text string
	}{
		{name: "defaults spelt out", pool: "controlplane", kubernetes: k8s{
			PodCIDR: netip.MustParsePrefix("10.244.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.96.0.0/12"), DNSDomain: "cluster.local",
			CNI: api.CNI{Name: api.CNIFlannel}, KubeProxy: new(true), AuditLog: new(api.DefaultAuditLog()),
		}, text: "level: Metadata"},
		{name: "manifests", pool: "controlplane", kubernetes: k8s{Manifests: []api.Manifest{{File: "a.yaml", Objects: []map[string]any{{"kind": "Namespace"}}}}}},
		{name: "pod_cidr", pool: "gpu", kubernetes: k8s{PodCIDR: netip.MustParsePrefix("10.1.0.0/16")},
			paths: "cluster.network", fixed: "kubernetes.pod_cidr", text: "podSubnets: - 10.1.0.0/16 serviceSubnets"},
		{name: "service_cidr", pool: "gpu", kubernetes: k8s{ServiceCIDR: netip.MustParsePrefix("10.2.0.0/16")},
			paths: "cluster.network", fixed: "kubernetes.service_cidr", text: "serviceSubnets: - 10.2.0.0/16"},
		{name: "dns_domain", pool: "gpu", kubernetes: k8s{DNSDomain: "corp.example"},
			paths: "cluster.network", fixed: "kubernetes.dns_domain", text: "dnsDomain: corp.example"},
		{name: "no cni", pool: "controlplane", kubernetes: k8s{CNI: api.CNI{Name: api.CNINone}},
			paths: "cluster.network", fixed: "kubernetes.cni", text: "cni: name: none"},
		{name: "custom cni", pool: "controlplane", kubernetes: k8s{CNI: api.CNI{Name: api.CNICustom, URLs: []string{"https://example.com/a.yaml"}}},
			paths: "cluster.network", fixed: "kubernetes.cni", text: "name: custom urls: - https://example.com/a.yaml"},
		{name: "calico", pool: "controlplane", kubernetes: k8s{CNI: api.CNI{Name: api.CNICalico, Version: "v3.29.0"}},
			paths: "cluster.inlineManifests cluster.network", fixed: "kubernetes.cni", text: "CALICO_IPV4POOL_CIDR: 10.244.0.0/16"},
		{name: "kube_proxy", pool: "controlplane", kubernetes: k8s{KubeProxy: new(false)},
			paths: "cluster.proxy", fixed: "kubernetes.kube_proxy", text: "proxy: disabled: true"},
		{name: "image_prefix", pool: "controlplane", kubernetes: k8s{ImagePrefix: "registry.example:5000/k"},
			paths: mirrors + "cluster.apiServer cluster.controllerManager cluster.proxy cluster.scheduler machine.kubelet", text: "image: registry.example:5000/k/kube-proxy:v1.34.3"},
		{name: "image_prefix on a worker", pool: "gpu", kubernetes: k8s{ImagePrefix: "registry.example"},
			paths: mirrors + "machine.kubelet", text: "image: registry.example/kubelet:v1.34.3"},
		{name: "cert_sans", pool: "controlplane", kubernetes: k8s{CertSANs: []string{"api.example", "192.0.2.5"}},
			paths: "cluster.apiServer", text: "certSANs: - 192.0.2.5 - api.example admission"},
		{name: "the API server's suites", pool: "controlplane", kubernetes: k8s{APIServerTLSCipherSuites: []string{suite, "TLS_AES_128_GCM_SHA256"}},
			paths: "cluster.apiServer", text: "tls-cipher-suites: " + suite + ",TLS_AES_128_GCM_SHA256"},
		{name: "the kubelet's suites", pool: "gpu", kubernetes: k8s{KubeletTLSCipherSuites: []string{suite}},
			paths: "machine.kubelet", text: "tlsCipherSuites: - " + suite},
		{name: "audit log's limits", pool: "controlplane", kubernetes: k8s{AuditLog: &api.AuditLog{Enabled: true, MaxAge: 7, MaxSize: 5}},
			paths: "cluster.apiServer", text: `audit-log-maxage: "7" audit-log-maxbackup: "0" audit-log-maxsize: "5"`},
		{name: "no audit log", pool: "controlplane", kubernetes: k8s{AuditLog: &api.AuditLog{}}, paths: "cluster.apiServer", text: "rules: - level: None"},
		{name: "oidc", pool: "controlplane", kubernetes: k8s{OIDC: &api.OIDC{IssuerURL: "https://a.example/", ClientID: "010", UsernamePrefix: "-"}},
			paths: "cluster.apiServer", text: `oidc-client-id: "010" oidc-issuer-url: https://a.example/ oidc-username-prefix: '-'`},
		{name: "a worker has no API server", pool: "gpu", kubernetes: k8s{OIDC: &api.OIDC{IssuerURL: "https://a.example"}, CertSANs: []string{"a.example"}}},
		{name: "max_pods", pool: "gpu", maxPods: 50, paths: "machine.kubelet", text: "maxPods: 50"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(tt.pool)
			tt.kubernetes.Version = f.Cluster.Kubernetes.Version
			f.Cluster.Kubernetes, f.node.Pool.MaxPods = tt.kubernetes, tt.maxPods
			text := f.text(t)
			difference, err := Compare(newFixture(tt.pool).text(t), text)
			check(t, err)
			expectEqual(t, strings.Join(difference.Paths, " "), tt.paths)
			expectEqual(t, strings.Join(difference.Fixed, " "), tt.fixed)
			if !strings.Contains(strings.Join(strings.Fields(string(text)), " "), tt.text) {
				t.Errorf("the config lacks %q:\n%s", tt.text, text)
			}
		})
	}
}

func TestTalosctlAcceptsKubernetesKeys(t *testing.T) {
	f := newFixture("controlplane")
	f.Identity, f.Credentials = realIdentity(t), map[string]string{"proxies.office.http_proxy": "http://proxy.example"}
	f.node.Pool.Proxy, f.node.Pool.MaxPods, f.node.Pool.Schedulable = "office", 50, true
	suites := []string{"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"}
	f.Cluster.Kubernetes = api.Kubernetes{
		Version: "v1.34.3", CNI: api.CNI{Name: api.CNICalico, Version: "v3.29.0"}, KubeProxy: new(false), ImagePrefix: "registry.example:5000",
		APIServerTLSCipherSuites: suites, KubeletTLSCipherSuites: suites, AuditLog: &api.AuditLog{}, OIDC: &api.OIDC{IssuerURL: "https://a.example", ClientID: "a"},
	}
	f.node.Pool.ConfigPatches = patches("machine: {kubelet: {extraConfig: {tlsMinVersion: VersionTLS12}}}")
	talosctl(t, "validate", "--strict", "--mode", "cloud", "--config", tempFile(t, f.text(t)))
}

func TestSchedulableControlPlanesTakeTraffic(t *testing.T) {
	for _, schedulable := range []bool{false, true} {
		f := newFixture("controlplane")
		f.node.Pool.Schedulable = schedulable
		cfg := f.config(t)
		_, excluded := cfg.Machine().NodeLabels()[constants.LabelExcludeFromExternalLB]
		expectEqual(t, []bool{cfg.Cluster().ScheduleOnControlPlanes(), !excluded}, []bool{schedulable, schedulable})
	}
}

func TestFixedSettingsGoByMeaning(t *testing.T) {
	spelt, err := Compare([]byte("cluster: {}"), []byte("cluster: {network: {cni: {name: flannel}}, proxy: {disabled: false}}"))
	check(t, err)
	expectEqual(t, spelt.Fixed, nil)
	other, err := Compare([]byte("cluster: {network: {cni: {name: custom, urls: [a]}}}"), []byte("cluster: {network: {cni: {name: custom, urls: [b]}}}"))
	check(t, err)
	expectEqual(t, other.Fixed, []string{"kubernetes.cni"})
}

package talos

import "testing"

func TestCompare(t *testing.T) {
	const (
		onVIP  = "cluster: {controlPlane: {endpoint: 'https://192.0.2.5:6443'}}\n"
		onName = "cluster: {controlPlane: {endpoint: 'https://api.example:6443'}}\n"
		vip    = "---\n{kind: Layer2VIPConfig, name: 192.0.2.5}\n"
	)
	for _, tt := range []struct {
		name, have, want string
		difference       Difference
	}{
		{"layout and comments", "machine: {a: x, b: 2}", "# note\nmachine:\n  b: 2\n  a: \"x\"\n", Difference{}},
		{"order of documents", onVIP + vip, vip + "---\n" + onVIP, Difference{}},
		{"empty is absent", "machine: {certSANs: [], network: {}, env: null}", "machine: {}", Difference{}},
		{"order in a list", "machine: {certSANs: [a, b]}", "machine: {certSANs: [b, a]}", Difference{Paths: []string{"machine.certSANs"}}},
		{"each part once", "machine: {sysctls: {a.b: '1', c.d: '1'}}", "machine: {env: {A: b}}", Difference{Paths: []string{"machine.env", "machine.sysctls"}}},
		{"documents", "{kind: LinkConfig, name: eth0.10, mtu: 1500}", "{kind: LinkConfig, name: eth0.10}\n---\n{kind: ResolverConfig}",
			Difference{Paths: []string{"LinkConfig/eth0.10", "ResolverConfig"}}},
		{"pod range", "cluster: {network: {podSubnets: [a]}}", "cluster: {network: {podSubnets: [b]}}",
			Difference{Paths: []string{"cluster.network"}, Fixed: []string{"kubernetes.pod_cidr"}}},
		{"kube-proxy's settings", "cluster: {proxy: {mode: a}}", "cluster: {proxy: {mode: b}}", Difference{Paths: []string{"cluster.proxy"}, Manifests: true}},
		{"kube-proxy off", "cluster: {}", "cluster: {proxy: {disabled: true}}",
			Difference{Paths: []string{"cluster.proxy"}, Fixed: []string{"kubernetes.kube_proxy"}, Manifests: true}},
		{"endpoint", onVIP + vip, onName + vip, Difference{Paths: []string{"cluster.controlPlane"}, Endpoint: true}},
		{"vip in use", onVIP + vip, onVIP,
			Difference{Paths: []string{"Layer2VIPConfig/192.0.2.5"}, Fixed: []string{"network.kubeapi_vip, while it is the API's endpoint,"}}},
		{"vip not in use", onName + vip, onName, Difference{Paths: []string{"Layer2VIPConfig/192.0.2.5"}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got, err := Compare([]byte(tt.have), []byte(tt.want))
			check(t, err)
			expectEqual(t, got, tt.difference)
		})
	}
}

func TestCompareQuotesNothingOfABrokenConfig(t *testing.T) {
	_, err := Compare([]byte("hunter2"), []byte("machine: {}"))
	expectError(t, err)
	expectEqual(t, err.Error(), "the machine config is not YAML")
}

package talos

import (
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestWhatChangesTheManifests(t *testing.T) {
	const prism = "machine: {features: {kubePrism: {enabled: true}}}\n"
	for _, tt := range []struct {
		have, want                   string
		manifests, disables, enables bool
	}{
		{have: "{}", want: "cluster: {coreDNS: {image: a}}", manifests: true},
		{have: "{}", want: "cluster: {coreDNS: {disabled: true}}", manifests: true, disables: true},
		{have: "cluster: {coreDNS: {disabled: true}}", want: "{}", manifests: true, enables: true},
		{have: "cluster: {coreDNS: {disabled: true}}", want: "cluster: {coreDNS: {disabled: true, image: a}}", manifests: true},
		{have: "{}", want: "cluster: {network: {cni: {flannel: {extraArgs: [--iface=eth1]}}}}", manifests: true},
		{have: "{}", want: "cluster: {network: {cni: {flannel: {kubeNetworkPoliciesEnabled: true}}}}", manifests: true},
		{have: "{}", want: "machine: {features: {kubePrism: {port: 7446}}}", manifests: true},
		{have: "{}", want: "machine: {features: {kubernetesTalosAPIAccess: {enabled: true}}}", manifests: true},
		{have: "{}", want: "machine: {features: {kubernetesTalosAPIAccess: {allowedRoles: ['os:reader']}}}"},
		{have: "{}", want: "cluster: {controlPlane: {endpoint: a}}", manifests: true},
		{have: prism, want: prism + "cluster: {controlPlane: {endpoint: a}}"},
		{have: "{}", want: "cluster: {inlineManifests: [{name: a}]}"},
	} {
		d, err := Compare([]byte(tt.have), []byte(tt.want))
		check(t, err)
		if d.Manifests != tt.manifests || d.DisablesCoreDNS != tt.disables || d.EnablesCoreDNS != tt.enables {
			t.Errorf("from %s to %s: got %+v", tt.have, tt.want, d)
		}
	}
}

func TestLateManifestsAreKnown(t *testing.T) {
	var objects []map[string]any
	check(t, yaml.Unmarshal([]byte(`
- metadata: {name: coredns}
- {metadata: {name: coredns}, spec: {template: {spec: {containers: [{image: "dns:1"}]}}}}
- {metadata: {name: kube-proxy}, spec: {template: {spec: {containers: [{image: "proxy:1", command: [kube-proxy, --v=2]}]}}}}
- {metadata: {name: kube-flannel}, spec: {template: {spec: {containers: [{args: [--ip-masq, --iface=eth0]}]}}}}
`), &objects))
	for config, late := range map[string]bool{
		"{}":                                                                false,
		"cluster: {coreDNS: {image: 'dns:1'}}":                              false,
		"cluster: {coreDNS: {image: 'dns:2'}}":                              true,
		"cluster: {coreDNS: {disabled: true}}":                              true,
		"cluster: {proxy: {image: 'proxy:2'}}":                              true,
		"cluster: {proxy: {extraArgs: {v: '2'}}}":                           false,
		"cluster: {proxy: {extraArgs: {v: '3'}}}":                           true,
		"cluster: {network: {cni: {flannel: {extraArgs: [--iface=eth0]}}}}": false,
		"cluster: {network: {cni: {flannel: {extraArgs: [--iface=eth1]}}}}": true,
	} {
		if err := checkRendered([]byte(config), objects); (err != nil) != late {
			t.Errorf("%s: got %v", config, err)
		}
	}
	// So it is just after a boot.
	expectError(t, checkRendered([]byte("{}"), nil), "coredns")
}

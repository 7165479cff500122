package config

import (
	"slices"
	"strings"
	"testing"
)

// onOpenStack returns a file with more keys in its network, openstack section and gpu pool.
func onOpenStack(network, section, pool string) string {
	return `name: prod
talos: {version: v1.12.6}
kubernetes: {version: v1.34.3}
network: {cidr: 192.0.2.0/24, ` + network + `}
openstack: {` + section + `}
controlplane: {count: 3, flavor: small}
workers:
  gpu: {count: 2, flavor: GPU large, ` + pool + "}\n"
}

func TestOpenStackDefaults(t *testing.T) {
	const base = `"api":{"load_balancer":"vip","floating_ip":true},"node_floating_ips":"controlplane","server_group_policy":"soft-anti-affinity"`
	for section, want := range map[string]string{
		"":                           `{` + base + `}`,
		"url: 'https://k.example/'":  `{"url":"https://k.example",` + base + `}`,
		"cinder_csi: , manila_csi: ": `{` + base + `,"cinder_csi":{},"manila_csi":{}}`,
		"cloud_controller: ":         `{` + base + `,"cloud_controller":{"octavia_provider":"amphora","octavia_lb_algorithm":"ROUND_ROBIN","octavia_lb_healthcheck":true}}`,
		"cloud_controller: {version: 1.34.1, octavia_provider: OVN, octavia_lb_healthcheck: false}": `{` + base +
			`,"cloud_controller":{"version":"v1.34.1","octavia_provider":"ovn","octavia_lb_algorithm":"SOURCE_IP_PORT","octavia_lb_healthcheck":false}}`,
		"api: {load_balancer: Octavia, floating_ip: false}, node_floating_ips: none, spread_zones: true, server_group_policy: Anti-Affinity": `{` +
			`"api":{"load_balancer":"octavia","floating_ip":false},"node_floating_ips":"none","spread_zones":true,"server_group_policy":"anti-affinity"}`,
	} {
		f := mustParse(t, onOpenStack("", section, ""))
		wantJSON(t, f.Cluster.OpenStack, want)
		wantJSON(t, []any{f.Cluster.Network.KubeAPIVIP, f.Warnings}, `["192.0.2.5",null]`)
	}
	bare := strings.Replace(onOpenStack("", "", ""), "openstack: {}", "openstack:", 1)
	wantJSON(t, mustParse(t, bare).Cluster.OpenStack, `{`+base+`}`)
	wantWarnings(t, onOpenStack("", "url: 'http://k.example'", ""), "travel in clear")
}

func TestOpenStackKeys(t *testing.T) {
	f := mustParse(t, onOpenStack("kubeapi_vip: 192.0.2.9", "network: shared, ca_file: ca.pem",
		"disk: 40, volume: {type: Fast SSD}, availability_zone: az1, server_group_policy: AFFINITY, networks: [{network: san, mtu: 9000}], cloud_tags: {'a:b c': 'é, /'}"))
	gpu := f.Cluster.Pool("gpu")
	wantJSON(t, []any{f.Cluster.Network.KubeAPIVIP, gpu.Flavor, gpu.Volume, gpu.AvailabilityZone, gpu.ServerGroupPolicy, gpu.Networks, gpu.CloudTags},
		`["192.0.2.9","GPU large",{"type":"Fast SSD"},"az1","affinity",[{"network":"san","mtu":9000}],{"a:b c":"é, /"}]`)
	if !slices.Equal(f.Included(), []string{"ca.pem"}) {
		t.Errorf("Included() = %q", f.Included())
	}
}

func TestOpenStackMistakes(t *testing.T) {
	const foreign = ": it is for Proxmox, and this cluster is on OpenStack"
	for _, tt := range []struct{ network, section, pool, want string }{
		{"", "", "cores: 4", "gpu.cores" + foreign},
		{"", "", "memory: 4", "gpu.memory" + foreign},
		{"", "", "node: pve1", "gpu.node" + foreign},
		{"", "", "pci_devices: [a100]", "gpu.pci_devices" + foreign},
		{"", "", "addresses: 192.0.2.20-192.0.2.29", "gpu.addresses" + foreign},
		{"", "", "networks: [{network: a, bridge: vmbr0}]", "networks[0].bridge" + foreign},
		{"", "", "networks: [{network: a, cidr: 198.51.100.0/24}]", "networks[0].addresses: is required"},
		{"", "", "networks: [{network: a, vlan: 7}]", "networks[0].vlan" + foreign},
		{"vlan: 7", "", "", "network.vlan" + foreign},
		{"", "", "networks: [{mtu: 9000}]", "networks[0].network: is required"},
		{"", "", "volume: {type: ssd}", "set disk to boot from a volume"},
		{"", "", "disk: 5", "too small for Talos"},
		{"", "", "availability_zone: 'az1:host1'", "give only the zone"},
		{"", "", "server_group_policy: apart", "use one of: soft-anti-affinity, anti-affinity, soft-affinity, affinity, none"},
		{"", "", "cloud_tags: {a/b: c}", "cannot be a metadata key"},
		{"", "", "cloud_tags: {a: " + strings.Repeat("x", 256) + "}", "cannot be a metadata value"},
		{"", "", "cloud_tags: {Pools.x: c}", "set by the plugin"},
		{"", "network: shared", "", "network.kubeapi_vip: is required on an existing network"},
		{"kubeapi_vip: 192.0.2.1", "", "", "the router's address"},
		{"gateway: 192.0.2.5", "", "", "the default of network.kubeapi_vip"},
		{"", "cloud: a, url: 'https://k.example'", "", "keep one of the two"},
		{"", "url: 'https://me:pw@k.example'", "", "holds credentials"},
		{"", "auth_url: 'https://k.example'", "", `did you mean "url"?`},
		{"", "region: ''", "", "not a name in OpenStack"},
		{"", "spread_zones: true, availability_zone: az1", "", "every pool in one zone"},
		{"", "spread_zones: true", "server_group_policy: affinity", "spread_zones rules out"},
		{"", "api: {load_balancer: haproxy}", "", "use one of: vip, octavia"},
		{"", "node_floating_ips: true", "", "use one of: controlplane, all, none"},
		{"", "cinder_csi: false", "", "remove it to turn it off"},
		{"", "cloud_controller: {octavia_lb_algorithm: random}", "", "use one of: ROUND_ROBIN"},
		{"", "cloud_controller: {octavia_provider: ovn, octavia_lb_algorithm: ROUND_ROBIN}", "", "only SOURCE_IP_PORT"},
	} {
		wantMistake(t, onOpenStack(tt.network, tt.section, tt.pool), tt.want)
	}
	source := onOpenStack("", "", "")
	wantMistake(t, strings.Replace(source, ", flavor: small", "", 1), "controlplane.flavor: is required")
	wantMistake(t, strings.Replace(source, "/24", "/30", 1), "no room for a router")
	wantMistake(t, valid+"openstack: {cloud: a}\n", "openstack: proxmox is set too")
	for _, line := range []string{"availability_zone: az1", "server_group_policy: affinity", "networks: [{bridge: vmbr1, network: a}]"} {
		wantMistake(t, withGPU(line), "it is for OpenStack, and this cluster is on Proxmox")
	}
}

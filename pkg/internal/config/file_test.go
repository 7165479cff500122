package config

import (
	"io/fs"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// header takes up lines 1 to 11.
const header = `name: prod
talos: {version: v1.12.6}
kubernetes: {version: v1.34.3}
network:
  cidr: 192.0.2.0/24
  kubeapi_vip: 192.0.2.5
proxmox:
  url: https://pve1.example:8006
  storage: local-lvm
  iso_storage: local
  network: {bridge: vmbr0}
`

// valid ends on line 18, inside the pool gpu.
const valid = header + `controlplane: {count: 3, cores: 4, memory: 8, disk: 40}
workers:
  gpu:
    count: 2
    cores: 16
    memory: 64
    disk: 200
`

// with returns the valid file after replacements, given as pairs of old and new.
func with(pairs ...string) string {
	source := valid
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(source, pairs[i]) {
			panic("the file has no " + pairs[i])
		}
		source = strings.Replace(source, pairs[i], pairs[i+1], 1)
	}
	return source
}

func withGPU(lines ...string) string { return valid + "    " + strings.Join(lines, "\n    ") + "\n" }

func readFixture(path string) ([]byte, error) {
	content, found := map[string]string{
		"./patches/é.yaml": "\ufeffmachine:\r\n  type: worker\r\n",
		"broken.yaml":      "machine:\n  token: hunter2\n   ca: hunter2\n",
		"empty.yaml":       "# nothing yet\n",
	}[path]
	if !found {
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}

func mustParse(t interface {
	Helper()
	Fatalf(string, ...any)
}, source string) *File {
	t.Helper()
	f, err := Parse([]byte(source), readFixture)
	if err != nil {
		t.Fatalf("Parse:\n%s\n%v", source, err)
	}
	return f
}

func TestEveryKey(t *testing.T) {
	got := mustParse(t, `name: prod
tags: {a: 1.10, b: true, c: 010, d: , e: null}
talos:
  version: 1.13.0-beta.1
  extensions: [siderolabs/iscsi-tools]
  image_factory: http://factory.example/
  config_patches:
    - "@./patches/é.yaml"
kubernetes: {version: v1.34.3, endpoint: api.example}
network:
  cidr: 192.0.2.0/24
  gateway: 192.0.2.1
  kubeapi_vip: 192.0.2.254
  vlan: 10
  mtu: 9000
  dns: [192.0.2.2, "2001:db8::53"]
  ntp: [time.example]
proxmox:
  url: https://pve1.example:8006/api2/json/
  ca_file: $HOME/ca.pem
  insecure: no
  nodes: [pve1, pve3]
  storage: local-lvm
  iso_storage: local
  cidata_storage: scratch
  network: {bridge: vmbr0}
controlplane: {count: 3, cores: 4, memory: 8, disk: 40}
workers:
  zoo: {count: 0, cores: 1, memory: 1, disk: 10, drain: {enabled: false}}
  gpu:
    count: 2
    cores: 16
    memory: 64
    disk: 200
    node: pve3
    extensions: [siderolabs/nonfree-kmod-nvidia]
    config_patches:
      - |
        machine: {}
    tags: {workload: gpu}
    taints: [nvidia.com/gpu=present:noschedule, "spot:NOEXECUTE", {key: spot, value: 1.10, effect: PreferNoSchedule}]
    drain: {timeout: 90s, on_timeout: delete}
`)
	address := netip.MustParseAddr
	want := &api.Cluster{
		Name: "prod",
		Tags: map[string]string{"a": "1.10", "b": "true", "c": "010", "d": "", "e": "null"},
		Talos: api.Talos{
			Version: "v1.13.0-beta.1", Extensions: []string{"siderolabs/iscsi-tools"}, ImageFactory: "http://factory.example",
			ConfigPatches: []api.Patch{{Text: "machine:\n  type: worker\n", File: "patches/é.yaml", Origin: "cluster.yaml:8:7"}},
		},
		Kubernetes: api.Kubernetes{
			Version: "v1.34.3", Endpoint: "https://api.example:6443", CNI: api.CNI{Name: api.CNIFlannel},
			PodCIDR: netip.MustParsePrefix("10.244.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.96.0.0/12"), DNSDomain: "cluster.local",
		},
		Network: api.Network{
			CIDR: netip.MustParsePrefix("192.0.2.0/24"), Gateway: address("192.0.2.1"), KubeAPIVIP: address("192.0.2.254"),
			VLAN: 10, MTU: 9000, DNS: []netip.Addr{address("192.0.2.2"), address("2001:db8::53")}, NTP: []string{"time.example"},
		},
		Proxmox: &api.Proxmox{
			URL: "https://pve1.example:8006", CAFile: "$HOME/ca.pem", Nodes: []string{"pve1", "pve3"},
			Storage: "local-lvm", ISOStorage: "local", CIDataStorage: "scratch", Network: api.ProxmoxNetwork{Bridge: "vmbr0"},
		},
		ControlPlane: &api.Pool{Name: "controlplane", Count: 3, Cores: 4, Memory: 8, Disk: 40, Drain: api.DefaultDrain()},
		Workers: api.Workers{
			{Name: "zoo", Cores: 1, Memory: 1, Disk: 10, Drain: api.Drain{Timeout: 10 * time.Minute, OnTimeout: api.OnTimeoutStop}},
			{
				Name: "gpu", Count: 2, Cores: 16, Memory: 64, Disk: 200, Node: "pve3",
				Extensions:    []string{"siderolabs/nonfree-kmod-nvidia"},
				ConfigPatches: []api.Patch{{Text: "machine: {}\n", Origin: "cluster.yaml:38:9"}},
				Tags:          map[string]string{"workload": "gpu"},
				Taints: []api.Taint{
					{Key: "nvidia.com/gpu", Value: "present", Effect: "NoSchedule"},
					{Key: "spot", Effect: "NoExecute"},
					{Key: "spot", Value: "1.10", Effect: "PreferNoSchedule"},
				},
				Drain: api.Drain{Enabled: true, Timeout: 90 * time.Second, OnTimeout: api.OnTimeoutDelete},
			},
		},
	}
	for _, pool := range want.Pools() {
		pool.RollingUpdate, pool.Health, pool.LocalData = api.DefaultRollingUpdate(), defaultHealth, api.LocalDataKeep
	}
	if !reflect.DeepEqual(got.Cluster, want) || len(got.Warnings) > 0 {
		t.Errorf("got  %+v\nwant %+v\nwarnings %q", got.Cluster, want, got.Warnings)
	}
}

func TestAsPeopleTypeIt(t *testing.T) {
	want := mustParse(t, valid).Cluster
	for name, source := range map[string]string{
		"CRLF and BOM":         "\ufeff" + strings.ReplaceAll(valid, "\n", "\r\n"),
		"document markers":     "# café\n---\n" + valid + "...\n---\n# the end\n",
		"trailing blanks":      strings.ReplaceAll(valid, "\n", " \t\n"),
		"no final newline":     strings.TrimSpace(valid),
		"quoted numbers":       with("count: 2", `count: "2"`, "cores: 16", "cores: '16'", "disk: 200", `disk: "200"`),
		"versions without v":   with("v1.12.6", "1.12.6", "v1.34.3", `"V1.34.3"`),
		"sizes with units":     with("memory: 8", "memory: 8Gi", "disk: 40", "disk: 40G", "memory: 64", "memory: 64GB", "disk: 200", "disk: 200 GiB"),
		"empty keys":           withGPU("tags:", "taints: []", "drain:", "node:", "extensions: ~"),
		"merge key":            with("controlplane: {", "controlplane: &big {", "    count: 2\n", "    count: 2\n    <<: *big\n"),
		"earlier merge wins":   with("    cores: 16\n", "    <<: [{cores: 16}, {cores: 1, disk: 11}]\n"),
		"URL with its path":    with(":8006", ":8006/api2/json"),
		"defaults spelled out": with("v1.12.6", "v1.12.6, image_factory: https://factory.talos.dev/", "iso_storage: local", "iso_storage: local\n  cidata_storage: local", "disk: 200", "disk: 200\n    drain: {enabled: True, timeout: 600s, on_timeout: Stop}"),
	} {
		t.Run(name, func(t *testing.T) {
			f := mustParse(t, source)
			if !reflect.DeepEqual(f.Cluster, want) || string(f.Source) != source {
				t.Errorf("got  %+v\nwant %+v", f.Cluster, want)
			}
		})
	}
}

func TestEndpoint(t *testing.T) {
	for given, want := range map[string]string{
		"api.example":               "https://api.example:6443",
		"api.example:8443":          "https://api.example:8443",
		"192.0.2.9":                 "https://192.0.2.9:6443",
		"2001:db8::1":               "https://[2001:db8::1]:6443",
		"https://api.example/":      "https://api.example:443",
		"https://[2001:db8::1]:444": "https://[2001:db8::1]:444",
	} {
		source := with("  kubeapi_vip: 192.0.2.5\n", "", "v1.34.3", `v1.34.3, endpoint: "`+given+`"`)
		if got := mustParse(t, source).Cluster.Kubernetes.Endpoint; got != want {
			t.Errorf("endpoint %s = %s, want %s", given, got, want)
		}
	}
}

func TestPatchAsMapping(t *testing.T) {
	source := withGPU(
		"tags: &labels {tier: 1.10}",
		"config_patches:",
		"  - machine: # not part of the patch",
		`      nodeLabels: {<<: *labels, legacy: "010", flag: yes, none: }`,
		"      files: [{permissions: 0o644, mode: 0644, at: 2026-01-01}]",
		"      token: $TOKEN",
	)
	const want = `machine:
    nodeLabels:
        tier: 1.10
        legacy: "010"
        flag: yes
        none:
    files:
        - permissions: 0o644
          mode: 0644
          at: 2026-01-01
    token: $TOKEN
`
	for _, source := range []string{source, strings.ReplaceAll(source, "\n", "\r\n")} {
		if got := mustParse(t, source).Cluster.Pool("gpu").ConfigPatches[0].Text; got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestPatchKeepsBlocksOfText(t *testing.T) {
	source := withGPU("config_patches:", "  - files:", "      - |2", "          indented", "        not", "      - >", "        folded", "        text", "", "          and more")
	var got map[string][]string
	if err := yaml.Unmarshal([]byte(mustParse(t, source).Cluster.Pool("gpu").ConfigPatches[0].Text), &got); err != nil {
		t.Fatal(err)
	}
	if want := []string{"  indented\nnot\n", "folded text\n\n  and more\n"}; !reflect.DeepEqual(got["files"], want) {
		t.Errorf("got %q, want %q", got["files"], want)
	}
}

func TestWarnings(t *testing.T) {
	for want, source := range map[string]string{
		"12:16: controlplane.count: one control plane":                  with("count: 3", "count: 1"),
		"12:16: controlplane.count: etcd needs a majority":              with("count: 3", "count: 4"),
		"13:1: workers: with fewer than two workers":                    with("count: 2", "count: 1"),
		"1:1: workers: with fewer than two workers":                     valid[:strings.Index(valid, "workers:")],
		"5:3: network.cidr: 10.244.1.0/24 overlaps the default pod":     with("192.0.2.0", "10.244.1.0", "192.0.2.5", "10.244.1.5"),
		"5:3: network.cidr: 10.100.0.0/24 overlaps the default service": with("192.0.2.0", "10.100.0.0", "192.0.2.5", "10.100.0.5"),
		"8:3: proxmox.insecure: the certificate is not checked":         with("  url:", "  insecure: true\n  ca_file: ca.pem\n  url:"),
	} {
		if got := mustParse(t, source).Warnings; len(got) != 1 || !strings.HasPrefix(got[0], "cluster.yaml:"+want) {
			t.Errorf("warnings = %q, want %q", got, want)
		}
	}
}

func TestPosition(t *testing.T) {
	f := mustParse(t, withGPU("extensions: [a/b, c/d]"))
	for want, path := range map[string][]string{
		"cluster.yaml:19:5":  {"workers", "gpu", "extensions"},
		"cluster.yaml:19:23": {"workers", "gpu", "extensions", "1"},
		"cluster.yaml:14:3":  PoolPath("gpu", "drain", "timeout"),
		"cluster.yaml:12:16": PoolPath("controlplane", "count"),
		"cluster.yaml:1:1":   {"tags"},
	} {
		if got := f.Position(path...); got != want {
			t.Errorf("Position(%q) = %s, want %s", path, got, want)
		}
	}
}

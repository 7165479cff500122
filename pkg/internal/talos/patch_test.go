package talos

import (
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config/configloader"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestPatchesApplyInOrder(t *testing.T) {
	f := newFixture("gpu")
	f.Cluster.Talos.ConfigPatches = patches(`machine: {env: {A: first, B: first, C: first}}`, `machine: {env: {B: second, C: second}}`)
	f.node.Pool.ConfigPatches = patches(`machine: {env: {C: pool}}`)
	expectEqual(t, f.config(t).Machine().Env(), map[string]string{"A": "first", "B": "second", "C": "pool"})
}

func TestListsDoNotGrowWithEachRender(t *testing.T) {
	f := newFixture("gpu")
	f.Cluster.Talos.ConfigPatches = patches(`machine: {certSANs: [cluster.example]}`)
	f.node.Pool.ConfigPatches = patches(`machine: {certSANs: [pool.example]}`)
	// Another endpoint makes the renderer start again from the same patches.
	for _, f.endpoint = range []string{"https://a.example:6443", "https://a.example:6443", "https://b.example:6443"} {
		expectEqual(t, f.config(t).Machine().Security().CertSANs(), []string{"cluster.example", "pool.example"})
	}
}

func TestGoodPatches(t *testing.T) {
	const (
		sysctl       = `machine: {sysctls: {a.b: "1"}}`
		mirror       = "{apiVersion: v1alpha1, kind: RegistryMirrorConfig, name: a.example, endpoints: [{url: 'https://mirror.example'}]}"
		deleteMirror = "{apiVersion: v1alpha1, kind: RegistryMirrorConfig, name: a.example, $patch: delete}"
	)
	for _, tt := range []struct {
		name    string
		patches []string
		changed []string
	}{
		{"several documents", []string{sysctl + "\n---\n" + mirror}, []string{"RegistryMirrorConfig/a.example", "machine.sysctls"}},
		{"JSON patch keeps the other documents", []string{mirror, `[{"op": "add", "path": "/machine/sysctls", "value": {"a.b": "1"}}]`},
			[]string{"RegistryMirrorConfig/a.example", "machine.sysctls"}},
		{"JSON patch as YAML", []string{"- op: replace\n  path: /machine/install/disk\n  value: /dev/vda\n"}, []string{"machine.install"}},
		{"delete a key", []string{sysctl, `machine: {sysctls: {$patch: delete}}`}, nil},
		{"delete a document", []string{mirror, deleteMirror}, nil},
		{"delete an absent document", []string{deleteMirror}, nil},
		{"delete an absent key", []string{`machine: {nodeLabels: {absent: {$patch: delete}}}`}, nil},
		{"delete what only control planes have", []string{`cluster: {apiServer: {admissionControl: {$patch: delete}}}`}, nil},
		{"delete what is absent, and go on", []string{deleteMirror + "\n---\n" + sysctl}, []string{"machine.sysctls"}},
		{"delete an absent key beside a present one", []string{`machine: {sysctls: {a.b: "1"}, env: {A: b}}`,
			`machine: {nodeLabels: {absent: {$patch: delete}}, sysctls: {$patch: delete}}`}, []string{"machine.env"}},
		{"a later patch mends an earlier one", []string{`machine: {network: {hostname: a}}`, `machine: {network: {hostname: {$patch: delete}}}`}, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture("gpu")
			f.node.Pool.ConfigPatches = patches(tt.patches...)
			difference, err := Compare(newFixture("gpu").text(t), f.text(t))
			check(t, err)
			expectEqual(t, difference.Paths, tt.changed)
		})
	}
}

func TestDollarIsNeverExpanded(t *testing.T) {
	t.Setenv("WORD", "expanded")
	f := newFixture("gpu")
	f.node.Pool.ConfigPatches = patches(`machine: {env: {A: "$WORD ${WORD} $$ $(WORD)"}}`)
	expectEqual(t, f.config(t).Machine().Env()["A"], "$WORD ${WORD} $$ $(WORD)")
}

func TestBadPatches(t *testing.T) {
	// No message may hold this value, which stands for a secret.
	const value = "hunter2"
	for _, tt := range []struct{ name, patch, message string }{
		{"unknown key", "machine: {sysctl: hunter2}", "unknown key machine.sysctl;"},
		{"unknown keys", "machine: {sysctl: hunter2, envs: hunter2}", "unknown key machine.envs, machine.sysctl;"},
		{"unknown key with a list", "machine: {tokens: [hunter2]}", "unknown key machine.tokens;"},
		{"unknown key with lines", `machine: {pem: "hunter2\nhunter2: x\n"}`, "unknown key machine.pem;"},
		{"unknown key in a list", "machine: {files: [{contents: hunter2}]}", "unknown key machine.files.contents;"},
		{"unknown key in a document", "{apiVersion: v1alpha1, kind: RegistryAuthConfig, name: a.example, passwd: hunter2}", "unknown key passwd;"},
		{"unknown kind", "{apiVersion: v1alpha1, kind: Nonesuch, token: hunter2}", "Nonesuch"},
		{"wrong type", "machine: {sysctls: hunter2}", "line 1: cannot construct !!str into map[string]string"},
		{"wrong type with a backtick", "machine: {sysctls: a`hunter2}", "line 1"},
		{"bad address", "{apiVersion: v1alpha1, kind: ResolverConfig, nameservers: [{address: hunter2}]}", "unable to parse IP"},
		{"bad duration", "machine: {time: {bootTimeout: hunter2}}", "time.Duration"},
		{"broken YAML", "machine: {token: hunter2", "did not find expected"},
		{"no mapping", "hunter2", "correct it"},
		{"JSON patch of an absent path", `[{op: replace, path: /machine/nonesuch/a, value: hunter2}]`, "/machine/nonesuch/a"},
		{"JSON patch with an unknown key", `[{op: add, path: /machine/sysctl, value: hunter2}]`, "unknown key machine.sysctl"},
		{"JSON patch of the wrong type", `[{op: add, path: /machine/sysctls, value: hunter2}]`, "map[string]string"},
		{"JSON patch with an unknown op", `[{op: put, path: /machine/token, value: hunter2}]`, "put"},
		{"machine deleted", "machine: {$patch: delete}", "it deletes a part that every machine needs"},
		{"cluster removed", "[{op: remove, path: /cluster}]", "it deletes a part that every machine needs"},
		{"hostname", "{apiVersion: v1alpha1, kind: HostnameConfig, hostname: hunter2}", "it sets the hostname"},
		{"type", "machine: {type: controlplane}", "it changes machine.type"},
		{"endpoint", "cluster: {controlPlane: {endpoint: 'https://hunter2:6443'}}", "set kubernetes.endpoint instead"},
		{"version", "machine: {kubelet: {image: 'hunter2/kubelet:v1.33.0'}}", "set kubernetes.version instead"},
		{"hostname in the old place", "machine: {network: {hostname: hunter2}}", "machine.network.hostname sets the node's name"},
		{"invalid", "machine: {network: {interfaces: [{dhcp: true}]}}", "with this patch the machine config of pool gpu is invalid"},
		{"empty item", "machine: {network: {interfaces: [null]}}", "interfaces"},
		{"identity", "cluster: {token: hunter2}", "cluster.token is part of the cluster's identity"},
		{"node address", "machine: {kubelet: {nodeIP: {validSubnets: [198.51.100.0/24]}}}", "network.cidr"},
		{"extensions in the old place", "machine: {install: {extensions: [{image: hunter2}]}}", "list them in talos.extensions"},
		{"kernel arguments", "machine: {install: {extraKernelArgs: [hunter2]}}", "use the pool's kernel_args"},
		{"label that a worker may not set", "machine: {nodeLabels: {node-role.kubernetes.io/gpu: hunter2}}", "move it to the pool's tags"},
		{"taint that a worker may not set", "machine: {nodeTaints: {a: 'hunter2:NoSchedule'}}", "move it to the pool's taints"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture("gpu")
			f.node.Pool.ConfigPatches = patches("machine: {env: {A: b}}", tt.patch, "machine: {env: {C: d}}")
			_, err := f.try()
			expectError(t, err, "cluster.yaml:2:1: ", tt.message)
			if strings.Contains(err.Error(), value) || strings.Contains(err.Error(), "\n") {
				t.Errorf("want one line without the value, got: %v", err)
			}
		})
	}
}

func TestDangerousPatchesOfAControlPlane(t *testing.T) {
	for patch, message := range map[string]string{
		"cluster: {secretboxEncryptionSecret: {$patch: delete}}":          "cluster.secretboxEncryptionSecret is part of the cluster's identity",
		"cluster: {apiServer: {extraArgs: {oidc-groups-claim: groups}}}":  "without oidc-groups-prefix",
		"cluster: {apiServer: {extraArgs: {oidc-username-claim: email}}}": "without oidc-username-prefix",
	} {
		f := newFixture(api.ControlPlanePool)
		f.node.Pool.ConfigPatches = patches(patch)
		_, err := f.try()
		expectError(t, err, message)
	}
	f := newFixture(api.ControlPlanePool)
	f.node.Pool.ConfigPatches = patches(`cluster: {apiServer: {extraArgs: {oidc-groups-claim: groups, oidc-groups-prefix: ""}}}`)
	f.text(t)
}

// Whatever a patch holds, the answer is a config that Talos loads, or an error.
func FuzzPatch(f *testing.F) {
	for _, seed := range []string{
		`machine: {sysctls: {a.b: "1"}}`,
		"machine: {network: {interfaces: [null, {interface: eth0, routes: [null], vlans: [null]}]}}",
		"machine: {files: [null], disks: [{partitions: [null]}], kernel: {modules: [null]}, registries: {mirrors: {a: null}, config: {a: null}}}",
		"cluster: {apiServer: {admissionControl: [null], authorizationConfig: [null], extraVolumes: [null]}, inlineManifests: [null]}",
		"{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, addresses: [null], routes: [{gateway: 192.0.2.1}]}",
		"{apiVersion: v1alpha1, kind: UserVolumeConfig, name: a, provisioning: {diskSelector: {match: system_disk}, maxSize: 1GiB}}",
		"{apiVersion: v1alpha1, kind: VolumeConfig, name: EPHEMERAL, $patch: delete}\n---\nmachine: {$patch: delete}",
		`[{op: add, path: /machine/files, value: [null]}, {op: move, from: /machine, path: /cluster/x}, null]`,
		"a: &a [*a]", "null", "[]", "- -",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, patch string, worker bool) {
		node := newFixture(api.ControlPlanePool)
		if worker {
			node = newFixture("gpu")
		}
		node.node.Pool.ConfigPatches = patches(patch)
		if text, err := node.try(); err == nil {
			_, err = configloader.NewFromBytes(text)
			check(t, err)
		}
	})
}

func TestBadPatchesAreReportedTogether(t *testing.T) {
	f := newFixture("gpu")
	f.node.Pool.ConfigPatches = patches("machine: {one: 1}", "machine: {env: {A: b}}", "machine: {three: 3}")
	_, err := f.try()
	expectError(t, err, "cluster.yaml:1:1: bad patch", "machine.one", "\ncluster.yaml:3:1: bad patch", "machine.three")
}

package config

import (
	"cmp"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func TestRenamePool(t *testing.T) {
	// The pool a becomes z, and then a again. S stands for the keys that every pool needs.
	const before = header + "controlplane: &cp {S}\nworkers:\n"
	for _, tt := range []struct{ name, workers, renamed, back string }{
		{"block", "  a: # note\n    <<: *cp\n", "  z: # note\n    node_prefix: N-a\n    <<: *cp\n", ""},
		{"flow, quoted", "  'a': {S}", "  'z': {node_prefix: N-a, S}", ""},
		{"alias of a pool", "  a: *cp\n", "  z: {<<: *cp, node_prefix: N-a}\n", ""},
		{"renamed before", "  a: {S, node_prefix: N-x}", "  z: {S, node_prefix: N-x}", ""},
		{"heirs", "  a: &a {S}\n  b: *a\n", "  z: &a {node_prefix: N-a, S}\n  b: {<<: *a, node_prefix: N-b}\n", "  a: &a {S}\n  b: {<<: *a, node_prefix: N-b}\n"},
	} {
		for _, newline := range []string{"\n", "\r\n"} {
			t.Run(tt.name, func(t *testing.T) {
				name := mustParse(t, valid).Cluster.Name
				file := func(workers string) string {
					return strings.NewReplacer("S", "count: 3, cores: 2, memory: 2, disk: 20", "N-", name+"-", "\n", newline).Replace(before + workers)
				}
				f, names := mustParse(t, file(tt.workers)), []string{"a", "z", "a"}
				marked := cluster.MarkedAs(name, f.Cluster.Pool("a"))
				for i, want := range []string{tt.renamed, cmp.Or(tt.back, tt.workers)} {
					var err error
					if f, err = f.RenamePool(names[i], names[i+1], marked); err != nil {
						t.Fatal(err)
					}
					if string(f.Source) != file(want) {
						t.Fatalf("got\n%s\nwant\n%s", f.Source, file(want))
					}
				}
			})
		}
	}
}

func TestSetMaintenance(t *testing.T) {
	// The host pve2 goes on the list, and off it.
	for _, tt := range []struct{ section, listed string }{
		{"proxmox:\n  S\n", "proxmox:\n  maintenance: [pve2]\n  S\n"},
		{"proxmox:\n  S\n  maintenance: [pve1] # why\n", "proxmox:\n  S\n  maintenance: [pve2, pve1] # why\n"},
		{"proxmox:\n  S\n  maintenance: []\n", "proxmox:\n  S\n  maintenance: [pve2]\n"},
		{"proxmox:\n  maintenance:\n    - pve1\n  S\n", "proxmox:\n  maintenance:\n    - pve1\n    - pve2\n  S\n"},
	} {
		file := func(section string) string {
			return "name: lab\ntalos: {version: v1.12.6}\nkubernetes: {version: v1.34.3}\nnetwork: {cidr: 192.0.2.0/24}\ncontrolplane: {count: 1, cores: 2, memory: 2, disk: 20}\n" +
				strings.Replace(section, "S", "url: https://pve.example\n  storage: a\n  iso_storage: b\n  network: {bridge: c}", 1)
		}
		f := mustParse(t, file(tt.section))
		for i, want := range []string{tt.listed, tt.section} {
			var err error
			if f, err = f.SetMaintenance("pve2", i == 0); err != nil {
				t.Fatalf("%s: %v", tt.section, err)
			}
			if string(f.Source) != file(want) {
				t.Errorf("got\n%s\nwant\n%s", f.Source, file(want))
			}
		}
	}
}

func TestKeysForSingleNodes(t *testing.T) {
	name := mustParse(t, valid).Cluster.Name
	for workers, want := range map[string]string{
		"a: {S, node_prefix: other}":                      "write it as in N-a",
		"a: {S, node_prefix: N-b}, b: {S}":                "the nodes of pool a are named N-b-NN too",
		"a: {S, node_prefix: N-controlplane}":             "the nodes of pool controlplane",
		"a: {S, overrides: {N-a-1: {cores: 2}}}":          "write it as in N-a-01",
		"a: {S, overrides: {N-a-01: {cores: 0}}}":         "cannot have 0 cores",
		"a: {S, overrides: {N-a-01: {disk: 2}}}":          "too small for Talos",
		"a: {S, overrides: {N-a-01: {flavor: big}}}":      "it is for OpenStack",
		"a: {S, overrides: {N-a-01: {tags: {'a b': c}}}}": "not a valid key",
	} {
		fill := strings.NewReplacer("{S", "{count: 3, cores: 2, memory: 2, disk: 20", "N-", name+"-").Replace
		if _, err := Parse([]byte(fill(header+"controlplane: {S}\nworkers: {"+workers+"}")), nil); err == nil || !strings.Contains(err.Error(), strings.Replace(want, " N-", " "+name+"-", 1)) {
			t.Errorf("%s gives %v; want %q", workers, err, want)
		}
	}
}

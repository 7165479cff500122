package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

const (
	workers = "workers"
	// metal has no section: its pools list their machines.
	metal = "metal"
)

// ProviderOf returns the provider of a cluster.yaml, which may still have placeholders.
func ProviderOf(source []byte) (string, error) {
	documents, err := config.ReadYAML(config.FileName, source)
	for _, p := range config.Providers() {
		if len(documents) > 0 && convert.Child(documents[0], p.Name) != nil {
			return p.Name, err
		}
	}
	return metal, err
}

func poolPaths(d *convert.Draft) [][]string {
	paths := [][]string{{api.ControlPlanePool}}
	for _, name := range convert.Keys(convert.Child(d.Root(), workers)) {
		paths = append(paths, []string{workers, name})
	}
	return paths
}

func below(path []string, key string) []string { return append(slices.Clip(path), key) }

func isCounted(d *convert.Draft, pool []string) bool {
	return !d.Has(below(pool, "machines")...) && !d.Has(below(pool, "external")...)
}

// chooseProvider goes by the source's section, the user's word and the pools' sizes, in that order.
func chooseProvider(d *convert.Draft) (config.Provider, error) {
	providers := config.Providers()
	counted := slices.DeleteFunc(poolPaths(d), func(pool []string) bool { return !isCounted(d, pool) })
	for _, p := range providers {
		if d.Has(p.Name) && len(counted) > 0 && cmp.Or(d.Provider, p.Name) != p.Name {
			return p, hint.With(fmt.Errorf("the input is for %s, not %s", p.Name, d.Provider), "import it as a cluster on %s, and carry over by hand what fits", p.Name)
		} else if d.Has(p.Name) {
			return p, nil
		}
	}
	if i := slices.IndexFunc(providers, func(p config.Provider) bool { return p.Name == d.Provider }); i >= 0 {
		return providers[i], nil
	}
	if d.Provider == metal || len(counted) == 0 {
		return config.Provider{Name: metal}, nil
	}
	for _, p := range providers {
		if slices.ContainsFunc(counted, func(pool []string) bool { return d.Has(below(pool, p.PoolNeeds[0].Key)...) }) {
			return p, nil
		}
	}
	d.Note("The input names no provider, so this is for %s; choose another with --provider.", providers[0].Name)
	return providers[0], nil
}

func completePools(d *convert.Draft, p config.Provider, workersOnly bool) {
	for _, pool := range poolPaths(d) {
		if !isCounted(d, pool) || workersOnly && pool[0] != workers {
			continue
		}
		if p.Name == metal {
			d.Require("in place of count, a list of {name, address, install_disk}", below(pool, "machines")...)
			continue
		}
		if !d.Has(below(pool, "autoscaling")...) {
			d.Require("how many nodes", below(pool, "count")...)
		}
		require(d, p.PoolNeeds, pool...)
	}
}

func require(d *convert.Draft, needs []config.Need, section ...string) {
	for _, n := range needs {
		if n.Unless == "" || !d.Has(below(section, n.Unless)...) {
			d.Require(n.What, slices.Concat(section, strings.Split(n.Key, "."))...)
		}
	}
}

func completeCluster(d *convert.Draft, p config.Provider) {
	d.Require("the cluster's name", "name")
	d.Require("such as v1.12.6", "talos", "version")
	d.Require("such as v1.34.3", "kubernetes", "version")
	d.Require("the nodes' network, such as 192.0.2.0/24", "network", "cidr")
	require(d, p.SectionNeeds, p.Name)
	count := convert.Child(d.Root(), api.ControlPlanePool, "count")
	machines := convert.Child(d.Root(), api.ControlPlanePool, "machines")
	several := count != nil && count.Value != "1" || machines != nil && len(machines.Content) != 1
	switch {
	case !several || d.Has("kubernetes", "endpoint") || p.DefaultsVIP:
	case p.NeedsBalancer:
		d.Require("a load balancer for the control planes, such as https://api.example:6443", "kubernetes", "endpoint")
	default:
		d.Require("a free address in cidr, which the control planes share", "network", "kubeapi_vip")
	}
	first := []string{"name", "tags", "cloud_tags", "talos", "kubernetes", "network", "security"}
	for _, known := range config.Providers() {
		first = append(first, known.Name)
	}
	order(d.Root(), first, []string{api.ControlPlanePool, workers})
	order(convert.Child(d.Root(), "talos"), []string{"version"}, nil)
	order(convert.Child(d.Root(), "kubernetes"), []string{"version"}, nil)
}

// order moves some keys to the start of a mapping, and some to its end.
func order(mapping *yaml.Node, first, last []string) {
	rank := func(entry []*yaml.Node) int {
		if i := slices.Index(first, entry[0].Value); i >= 0 {
			return i
		}
		return len(first) + 1 + slices.Index(last, entry[0].Value)
	}
	entries := slices.SortedStableFunc(slices.Chunk(mapping.Content, 2), func(a, b []*yaml.Node) int { return rank(a) - rank(b) })
	mapping.Content = slices.Concat(entries...)
}

package talos

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/talos/pkg/machinery/config"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// askedAt returns where Talos looks for a repository, in order, as its RegistryHosts does.
func askedAt(cfg config.Provider, image string) string {
	host, path := splitRegistry(image)
	mirror := cfg.RegistryMirrorConfigs()[host]
	if mirror == nil {
		mirror = cfg.RegistryMirrorConfigs()["*"]
	}
	var urls []string
	if mirror != nil {
		for _, e := range mirror.Endpoints() {
			urls = append(urls, e.Endpoint()+map[bool]string{false: "/v2"}[e.OverridePath()]+path)
		}
	}
	if mirror == nil || !mirror.SkipFallback() {
		urls = append(urls, "https://"+host+"/v2"+path)
	}
	return strings.Join(urls, " ")
}

func TestEveryImageIsAskedForUnderThePrefix(t *testing.T) {
	for _, pool := range []string{"controlplane", "gpu"} {
		f := newFixture(pool)
		f.Cluster.Kubernetes.ImagePrefix, f.Cluster.Kubernetes.CNI = "registry.example:5000/k", api.CNI{Name: api.CNICalico, Version: "v3.29.0"}
		cfg := f.config(t)
		// The list is that of pkg/images in Talos, with the installer and Calico.
		images := []string{
			cfg.Machine().Kubelet().Image(), cfg.Machine().Install().Image(), cfg.Cluster().Etcd().Image(), cfg.Cluster().CoreDNS().Image(),
			cfg.Cluster().APIServer().Image(), cfg.Cluster().ControllerManager().Image(), cfg.Cluster().Scheduler().Image(), cfg.Cluster().Proxy().Image(),
			"ghcr.io/siderolabs/flannel", "registry.k8s.io/networking/kube-network-policies", "registry.k8s.io/pause", "docker.io/calico/node", "quay.io/calico/node",
		}
		for _, image := range images {
			if urls := askedAt(cfg, image); !strings.HasPrefix(urls, "https://registry.example:5000/v2/k/") {
				t.Errorf("a node of %s asks for %s at %s", pool, image, urls)
			}
		}
	}
	expectEqual(t, len(newFixture("controlplane").config(t).RegistryMirrorConfigs()), 0)
}

func TestPrefixMirrors(t *testing.T) {
	const (
		mirror    = "{apiVersion: v1alpha1, kind: RegistryMirrorConfig, "
		wildcard  = mirror + "name: '*', endpoints: [{url: 'https://cache.example'}]"
		pause     = "registry.k8s.io/pause"
		ours      = "https://registry.example/v2/k/pause"
		upstream  = " https://registry.k8s.io/v2/pause"
		installer = "factory.example/installer"
	)
	for name, tt := range map[string]struct{ prefix, factory, patch, image, want string }{
		"upstream is left as a fallback": {image: pause, want: ours + upstream},
		"no path":                        {prefix: "registry.example", image: pause, want: "https://registry.example/v2/pause" + upstream},
		"Docker Hub":                     {prefix: "team", image: pause, want: "https://registry-1.docker.io/v2/team/pause" + upstream},
		"the user's own":                 {patch: mirror + "name: registry.k8s.io, endpoints: [{url: 'https://own.example'}]}", image: pause, want: "https://own.example/v2/pause" + upstream},
		"in the old form":                {patch: "machine: {registries: {mirrors: {registry.k8s.io: {endpoints: ['https://own.example']}}}}", image: pause, want: "https://own.example/v2/pause" + upstream},
		"a wildcard":                     {patch: wildcard + "}", image: pause, want: ours + " https://cache.example/v2/pause" + upstream},
		"no fallback":                    {patch: wildcard + ", skipFallback: true}", image: pause, want: ours + " https://cache.example/v2/pause"},
		"no TLS":                         {patch: mirror + "name: registry.example, endpoints: [{url: 'http://registry.example'}]}", image: pause, want: "http://registry.example/v2/k/pause" + upstream},
		"a factory with no TLS": {factory: "http://factory.example", image: installer,
			want: "https://registry.example/v2/k/installer http://factory.example/v2/installer https://factory.example/v2/installer"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture("gpu")
			if f.Cluster.Kubernetes.ImagePrefix = tt.prefix; tt.prefix == "" {
				f.Cluster.Kubernetes.ImagePrefix = "registry.example/k"
			}
			if tt.factory != "" {
				f.node.Image.Factory = tt.factory
			}
			if tt.patch != "" {
				f.node.Pool.ConfigPatches = patches(tt.patch)
			}
			cfg := f.config(t)
			expectEqual(t, askedAt(cfg, tt.image), tt.want)
			if hosts := slices.Collect(maps.Keys(cfg.RegistryMirrorConfigs())); slices.Contains(hosts, dockerHub) {
				t.Errorf("without Calico, there are mirrors for %v", hosts)
			}
		})
	}
}

func TestANewPrefixIsPulledFromBeforeItIsApplied(t *testing.T) {
	for patch, want := range map[string]bool{
		"{}": false,
		"{apiVersion: v1alpha1, kind: RegistryMirrorConfig, name: registry.example, endpoints: [{url: 'http://registry.example'}]}": true,
	} {
		f := newFixture("controlplane")
		f.Cluster.Kubernetes.ImagePrefix, f.node.Pool.ConfigPatches = "registry.example/k", patches(patch)
		before, after := newFixture("controlplane").text(t), f.text(t)
		difference, err := Compare(before, after)
		check(t, err)
		images, err := NewImages(before, after)
		check(t, err)
		expectEqual(t, []any{len(images), difference.ChangesRegistries(images), difference.Reboot}, []any{5, want, false})
	}
}

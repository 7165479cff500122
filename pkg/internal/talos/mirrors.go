package talos

import (
	"net/url"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/types/cri"
	"github.com/siderolabs/talos/pkg/machinery/config/types/meta"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const dockerHub = "docker.io"

// withPrefixMirrors sends a node to kubernetes.image_prefix for the images that we cannot name: Flannel's and pause have
// no key in the config, and each release of Talos chooses the versions of etcd and CoreDNS.
// It comes after the patches, since a mirror of the user's own takes the place of ours.
func (r *Renderer) withPrefixMirrors(cfg config.Provider, t template) (config.Provider, error) {
	k := r.Cluster.Kubernetes
	if k.ImagePrefix == "" {
		return cfg, nil
	}
	factory, err := url.Parse(t.image.Factory)
	if err != nil {
		return nil, err
	}
	hosts := []string{"registry.k8s.io", "ghcr.io", factory.Host}
	if k.CNI.Name == api.CNICalico {
		hosts = append(hosts, dockerHub, "quay.io")
	}
	theirs, all := cfg.RegistryMirrorConfigs(), cfg.Documents()
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if theirs[host] != nil {
			continue
		}
		mirror := cri.NewRegistryMirrorConfigV1Alpha1(host)
		endpoints := prefixEndpoints(k.ImagePrefix, theirs)
		// A host's own mirror hides the wildcard. What the prefix lacks, such as a workload's image, comes from where it did before.
		if wildcard := theirs["*"]; wildcard != nil {
			for _, e := range wildcard.Endpoints() {
				endpoints = append(endpoints, endpoint{e.Endpoint(), e.OverridePath()})
			}
			if wildcard.SkipFallback() {
				mirror.RegistrySkipFallback = new(true)
			}
		}
		if host == factory.Host && needsMirror(factory) && !mirror.SkipFallback() {
			endpoints = append(endpoints, endpoint{url: t.image.Factory})
		}
		for _, e := range endpoints {
			address, err := url.Parse(e.url)
			if err != nil {
				return nil, err
			}
			mirror.RegistryEndpoints = append(mirror.RegistryEndpoints, cri.RegistryEndpoint{EndpointURL: meta.URL{URL: address}, EndpointOverridePath: new(e.whole)})
		}
		all = append(all, mirror)
	}
	return container.New(all...)
}

// An endpoint is where a registry is asked. Talos adds /v2 to its URL unless that is whole.
type endpoint struct {
	url   string
	whole bool
}

// prefixEndpoints follows a patch's mirror for the prefix's registry, which is how one without TLS is reached.
func prefixEndpoints(prefix string, mirrors map[string]documents.RegistryMirrorConfig) (all []endpoint) {
	host, path := splitRegistry(prefix)
	if mirror := mirrors[host]; mirror != nil {
		for _, e := range mirror.Endpoints() {
			base := strings.TrimRight(e.Endpoint(), "/")
			if !e.OverridePath() {
				base = strings.TrimSuffix(base, "/v2") + "/v2"
			}
			all = append(all, endpoint{base + path, true})
		}
		return all
	}
	if host == dockerHub {
		host = "registry-1.docker.io"
	}
	return []endpoint{{"https://" + host + "/v2" + path, true}}
}

// splitRegistry returns the host in the start of an image's name, and the rest with its slash.
func splitRegistry(name string) (host, path string) {
	host, _, _ = strings.Cut(name, "/")
	if !strings.ContainsAny(host, ".:") && host != "localhost" {
		return dockerHub, "/" + name
	}
	return host, name[len(host):]
}

package talos

import (
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// imageVersion returns the version in an image's tag, without a suffix such as -slim.
func imageVersion(image string) api.Version {
	image, _, _ = strings.Cut(image, "@")
	tag := image[strings.LastIndexByte(image, ':')+1:]
	return api.Version(strings.TrimSuffix(strings.TrimSuffix(tag, "-fat"), "-slim"))
}

func componentsOf(cfg config.Config) cluster.Components {
	components := cluster.Components{Kubelet: imageVersion(cfg.Machine().Kubelet().Image())}
	if cfg.Machine().Type().IsControlPlane() {
		components.APIServer = imageVersion(cfg.Cluster().APIServer().Image())
		components.Controllers = cluster.Oldest(
			imageVersion(cfg.Cluster().ControllerManager().Image()), imageVersion(cfg.Cluster().Scheduler().Image()))
	}
	return components
}

// componentsIn does without machinery's strict decoder, which a newer Talos's config would fail.
func componentsIn(text []byte) (cluster.Components, error) {
	leaves, err := flatten(text)
	version := func(component string) api.Version { return imageVersion(textOf(leaves[component+".image"])) }
	return cluster.Components{
		APIServer:   version("cluster.apiServer"),
		Controllers: cluster.Oldest(version("cluster.controllerManager"), version("cluster.scheduler")),
		Kubelet:     version("machine.kubelet"),
	}, err
}

package talos

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// kubernetesComponents says where each has its settings in a config, and what turns it off.
var kubernetesComponents = []struct{ name, section, disabled string }{
	{"kube-apiserver", "cluster.apiServer", ""},
	{"kube-controller-manager", "cluster.controllerManager", "machine.controlPlane.controllerManager.disabled"},
	{"kube-scheduler", "cluster.scheduler", "machine.controlPlane.scheduler.disabled"},
	{"kube-proxy", "cluster.proxy", "cluster.proxy.disabled"},
	{"kubelet", "machine.kubelet", ""},
}

// RemovedSettings names what a config gives to a Kubernetes component whose version, in that config, no longer has it.
func RemovedSettings(machineConfig []byte) ([]string, error) {
	leaves, err := flatten(machineConfig)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, component := range kubernetesComponents {
		if leaves[component.disabled] == true || leaves["machine.type"] == "worker" && component.name != "kubelet" {
			continue
		}
		image, _ := leaves[component.section+".image"].(string)
		args, gates := component.section+".extraArgs", component.section+".extraConfig.featureGates"
		for _, removal := range cluster.Removals {
			if removal.Minor > cluster.Minor(imageVersion(image)) {
				break
			}
			look := func(what, place string, given, removed []string) {
				for _, name := range given {
					if slices.Contains(removed, name) {
						found = append(found, fmt.Sprintf("Kubernetes v1.%d has removed the %s %s of %s; take it out of %s", removal.Minor, what, name, component.name, place))
					}
				}
			}
			look("flag", args, keysUnder(leaves, args), removal.Flags[component.name])
			look("feature gate", gates, keysUnder(leaves, gates), removal.FeatureGates)
			look("feature gate", args, namesIn(leaves[args+".feature-gates"]), removal.FeatureGates)
			look("admission plugin", args, namesIn(leaves[args+".enable-admission-plugins"]), removal.AdmissionPlugins)
			look("admission plugin", args, namesIn(leaves[args+".disable-admission-plugins"]), removal.AdmissionPlugins)
			look("API", args, namesIn(leaves[args+".runtime-config"]), removal.GroupVersions)
		}
	}
	return found, nil
}

func keysUnder(leaves map[string]any, path string) (keys []string) {
	for _, leaf := range slices.Sorted(maps.Keys(leaves)) {
		if key, under := strings.CutPrefix(leaf, path+"."); under {
			keys = append(keys, key)
		}
	}
	return keys
}

// namesIn returns the names in the value of a flag such as "A=true,kube:B=false". A list stands for a repeated flag.
func namesIn(value any) (names []string) {
	for _, item := range items(value) {
		names = append(names, namesIn(item)...)
	}
	for item := range strings.SplitSeq(textOf(value), ",") {
		name, _, _ := strings.Cut(item, "=")
		name = strings.TrimPrefix(strings.TrimSpace(name), "kube:")
		// A resource in --runtime-config counts as its group version.
		parts := strings.SplitN(name, "/", 3)
		names = append(names, strings.Join(parts[:min(2, len(parts))], "/"))
	}
	return names
}

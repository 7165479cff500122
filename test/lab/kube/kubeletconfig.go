package kube

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

// kubeletFlags are those that the kubelet 1.34 lists.
//
//go:embed kubelet-flags.txt
var kubeletFlags string

// CheckKubeletSpec returns why Talos cannot make the kubelet's settings of a config that it has accepted.
func CheckKubeletSpec(cfg config.Provider) error {
	kubelet := cfg.Machine().Kubelet()
	for _, name := range []string{"bootstrap-kubeconfig", "kubeconfig", "container-runtime", "container-runtime-endpoint", "config", "cert-dir"} {
		if _, set := kubelet.ExtraArgs()[name]; set {
			return fmt.Errorf("error merging arguments: extra arg %q is not allowed", name)
		}
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(kubelet.ExtraConfig(), new(kubeletconfig.KubeletConfiguration), true); err != nil {
		return fmt.Errorf("error creating kubelet configuration: error unmarshalling extra kubelet configuration: %w", err)
	}
	return nil
}

// CheckKubeletFlags returns why the kubelet exits at once.
func CheckKubeletFlags(cfg config.Provider) error {
	kubelet := cfg.Machine().Kubelet()
	known := strings.Fields(kubeletFlags)
	if v, err := version.ParseGeneric(ImageVersion(kubelet.Image())); err == nil && v.Minor() < 34 {
		known = append(known, "cloud-config", "register-schedulable")
	}
	for _, name := range slices.Sorted(maps.Keys(kubelet.ExtraArgs())) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("failed to parse kubelet flag: unknown flag: --%s", name)
		}
	}
	_, err := Host{Config: cfg}.kubeletSettings()
	return err
}

// IsPublished reports whether a registry has an image of Kubernetes. No supported series has reached a 20th patch.
func IsPublished(image string) bool {
	v, err := version.ParseGeneric(ImageVersion(image))
	return err != nil || v.Major() != 1 || v.Patch() < 20
}

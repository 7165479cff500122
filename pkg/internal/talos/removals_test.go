package talos

import (
	"strings"
	"testing"
)

func TestRemovedSettings(t *testing.T) {
	for _, tt := range []struct{ name, config, want string }{
		{"flag", "cluster: {apiServer: {image: 'a:v1.33.4', extraArgs: {cloud-provider: external}}}",
			"Kubernetes v1.33 has removed the flag cloud-provider of kube-apiserver; take it out of cluster.apiServer.extraArgs"},
		{"before its removal", "cluster: {apiServer: {image: 'a:v1.32.9', extraArgs: {cloud-provider: external}}}", ""},
		{"long after its removal", "cluster: {apiServer: {image: 'a:v1.36.0', extraArgs: {cloud-provider: external}}}", "v1.33 has removed the flag"},
		{"another component's flag", "machine: {kubelet: {image: 'k:v1.34.3', extraArgs: {cloud-provider: external}}}", ""},
		{"empty value", "machine: {kubelet: {image: 'k:v1.34.3-fat', extraArgs: {cloud-config: ''}}}", "flag cloud-config of kubelet"},
		{"gate among others", "cluster: {scheduler: {image: 's:v1.34.3', extraArgs: {feature-gates: 'A=true, kube:ElasticIndexedJob=true'}}}", "gate ElasticIndexedJob of kube-scheduler"},
		{"repeated flag", "cluster: {proxy: {image: 'p:v1.34.3', extraArgs: {feature-gates: [A=true, ElasticIndexedJob=true]}}}", "gate ElasticIndexedJob of kube-proxy"},
		{"a longer name", "cluster: {scheduler: {image: 's:v1.34.3', extraArgs: {feature-gates: CPUManagerPolicyOptions=true}}}", ""},
		{"the kubelet's file", "machine: {kubelet: {image: 'k:v1.33.0', extraConfig: {featureGates: {CPUManager: true}}}}", "out of machine.kubelet.extraConfig.featureGates"},
		{"plugin", "cluster: {apiServer: {image: 'a:v1.31.0', extraArgs: {disable-admission-plugins: 'A,PersistentVolumeLabel'}}}", "plugin PersistentVolumeLabel"},
		{"group version", "cluster: {apiServer: {image: 'a:v1.34.3', extraArgs: {runtime-config: networking.k8s.io/v1alpha1/ipaddresses=true}}}", "API networking.k8s.io/v1alpha1"},
		{"a worker runs no API server", "{machine: {type: worker}, cluster: {apiServer: {image: 'a:v1.33.4', extraArgs: {cloud-provider: a}}}}", ""},
		{"disabled", "cluster: {proxy: {disabled: true, image: 'p:v1.34.3', extraArgs: {proxy-port-range: a}}}", ""},
		{"no version", "machine: {kubelet: {image: k, extraArgs: {cloud-config: a}}}", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			found, err := RemovedSettings([]byte(tt.config))
			check(t, err)
			if len(found) != min(1, len(tt.want)) || !strings.Contains(strings.Join(found, ""), tt.want) {
				t.Errorf("got %q, want %q", found, tt.want)
			}
		})
	}
}

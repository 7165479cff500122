package kube

import (
	"context"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A dead node shows within 20 s, and a live one may miss two renewals.
const (
	leaseInterval = 5 * time.Second
	monitorGrace  = 18 * time.Second
	monitorPeriod = 2 * time.Second
)

// controller prepares a program that is the only one of its kind in the cluster, and so needs no election and no port.
func (s Site) controller(name, image, secrets string, cfg config.Provider) (Program, flags, error) {
	p, err := s.program(name, image, cfg)
	if err != nil {
		return p, flags{}, err
	}
	// As a master it needs no token for each of its controllers, which halves its start.
	p.certs[secrets+"client"] = Identity{CA: cfg.Cluster().IssuingCA(), Name: "system:" + name, Groups: []string{"system:masters"}}
	p.files[secrets+"kubeconfig"], err = kubeconfig("cluster", name,
		&clientcmdapi.Cluster{Server: "https://" + s.Server.String(), TLSServerName: "kubernetes", CertificateAuthorityData: roots(cfg)},
		&clientcmdapi.AuthInfo{ClientCertificate: "client.crt", ClientKey: "client.key"})
	// A flag that it does not accept ends it sooner.
	p.await = func(ctx context.Context) { Sleep(ctx, time.Second) }
	return p, flags{
		defaults: map[string]string{"kube-api-qps": "500", "kube-api-burst": "1000", "profiling": "false"},
		denied:   []string{"authentication-kubeconfig", "authorization-kubeconfig"},
		forced:   map[string]string{"kubeconfig": secrets + "kubeconfig", "master": "", "leader-elect": "false", "secure-port": "0"},
	}, err
}

// ControllerManager returns the kube-controller-manager that a control plane's config asks for.
func ControllerManager(site Site, cfg config.Provider) (Program, error) {
	const secrets = constants.KubernetesControllerManagerSecretsDir + "/"
	cluster, component := cfg.Cluster(), cfg.Cluster().ControllerManager()
	p, f, err := site.controller("kube-controller-manager", component.Image(), secrets, cfg)
	if err != nil {
		return p, err
	}
	p.files[secrets+"ca.crt"] = cluster.IssuingCA().Crt
	p.files[secrets+"ca.key"] = cluster.IssuingCA().Key
	p.files[secrets+"service-account.key"] = cluster.ServiceAccount().Key
	for name, value := range map[string]string{
		"cluster-signing-cert-file":        secrets + "ca.crt",
		"cluster-signing-key-file":         secrets + "ca.key",
		"root-ca-file":                     secrets + "ca.crt",
		"service-account-private-key-file": secrets + "service-account.key",
	} {
		f.defaults[name], f.denied = value, append(f.denied, name)
	}
	f.defaults["allocate-node-cidrs"] = "true"
	f.defaults["cluster-cidr"] = strings.Join(cluster.Network().PodCIDRs(), ",")
	f.defaults["service-cluster-ip-range"] = strings.Join(cluster.Network().ServiceCIDRs(), ",")
	f.defaults["configure-cloud-routes"] = "false"
	f.defaults["controllers"] = "*,tokencleaner"
	f.defaults["flex-volume-plugin-dir"] = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
	if !isolated(site.Server.Addr()) { // A real kubelet renews less often.
		f.defaults["node-monitor-grace-period"] = monitorGrace.String()
	}
	f.defaults["node-monitor-period"] = monitorPeriod.String()
	f.additive = []string{"service-cluster-ip-range", "controllers"}
	err = p.setArgs(f, component.ExtraArgs(), component.ExtraVolumes())
	return p, err
}

// Scheduler returns the kube-scheduler that a control plane's config asks for.
func Scheduler(site Site, cfg config.Provider) (Program, error) {
	component := cfg.Cluster().Scheduler()
	p, f, err := site.controller("kube-scheduler", component.Image(), constants.KubernetesSchedulerSecretsDir+"/", cfg)
	if err != nil {
		return p, err
	}
	f.denied = append(f.denied, "kubeconfig", "config")
	err = p.setArgs(f, component.ExtraArgs(), component.ExtraVolumes())
	return p, err
}

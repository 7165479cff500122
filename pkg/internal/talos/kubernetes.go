package talos

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// image returns the name of an upstream image, under the cluster's prefix if it has one.
func (r *Renderer) image(upstream string, version api.Version) string {
	if prefix := r.Cluster.Kubernetes.ImagePrefix; prefix != "" {
		upstream = prefix + "/" + path.Base(upstream)
	}
	return upstream + ":" + string(version)
}

func (r *Renderer) setClusterNetwork(n *v1alpha1.ClusterNetworkConfig) {
	k := r.Cluster.Kubernetes
	if k.PodCIDR.IsValid() {
		n.PodSubnet = []string{k.PodCIDR.String()}
	}
	if k.ServiceCIDR.IsValid() {
		n.ServiceSubnet = []string{k.ServiceCIDR.String()}
	}
	if k.DNSDomain != "" {
		n.DNSDomain = k.DNSDomain
	}
	n.CNI = cniConfig(k.CNI)
}

// checkRanges refuses a pod or service range that holds all of the machines' network: Talos gives no Node an address from those.
// It goes by the patched config, since a patch may have moved a default range out of the way.
func (r *Renderer) checkRanges(cfg config.Provider) error {
	machines, n := r.Cluster.Network.CIDR, cfg.Cluster().Network()
	holdsMachines := func(inner netip.Prefix) bool { return inner.Bits() <= machines.Bits() && inner.Overlaps(machines) }
	for key, ranges := range map[string][]string{"pod_cidr": n.PodCIDRs(), "service_cidr": n.ServiceCIDRs()} {
		if all := parsePrefixes(ranges); !r.Cluster.ControlPlane.External && slices.ContainsFunc(all, holdsMachines) {
			return fmt.Errorf("network.cidr, %s, lies inside %s, so no Node would get an address; set kubernetes.%s to a range that nothing else uses",
				machines, all[slices.IndexFunc(all, holdsMachines)], key)
		}
	}
	return nil
}

// cniConfig returns nil for Flannel, which is Talos's default.
func cniConfig(cni api.CNI) *v1alpha1.CNIConfig {
	switch cni.Name {
	case api.CNINone:
		return &v1alpha1.CNIConfig{CNIName: constants.NoneCNI}
	case api.CNICustom:
		return &v1alpha1.CNIConfig{CNIName: constants.CustomCNI, CNIUrls: cni.URLs}
	case api.CNICalico:
		manifest := "https://raw.githubusercontent.com/projectcalico/calico/" + string(cni.Version) + "/manifests/calico.yaml"
		return &v1alpha1.CNIConfig{CNIName: constants.CustomCNI, CNIUrls: []string{manifest}}
	}
	return nil
}

// calicoSettings is a ConfigMap that calico-node takes its environment from. Without it, Calico would give pods
// addresses from 192.168.0.0/16, whatever the cluster's pod range.
const calicoSettings = `apiVersion: v1
kind: ConfigMap
metadata:
  name: kubernetes-services-endpoint
  namespace: kube-system
data:
  CALICO_IPV4POOL_CIDR: %s
`

func (r *Renderer) setControlPlane(c *v1alpha1.ClusterConfig, t template) {
	k := r.Cluster.Kubernetes
	// Machinery leaves it out for any recent Talos, which could then not read the Secrets of an older cluster.
	c.ClusterAESCBCEncryptionSecret = r.Identity.bundle.Secrets.AESCBCEncryptionSecret
	c.EtcdConfig.EtcdAdvertisedSubnets = r.subnetsOf(t)
	c.APIServerConfig.ContainerImage = r.image(constants.KubernetesAPIServerImage, t.kubernetes.APIServer)
	c.ControllerManagerConfig.ContainerImage = r.image(constants.KubernetesControllerManagerImage, t.kubernetes.Controllers)
	c.SchedulerConfig.ContainerImage = r.image(constants.KubernetesSchedulerImage, t.kubernetes.Controllers)
	c.ProxyConfig.ContainerImage = r.image(constants.KubeProxyImage, t.kubernetes.Controllers)
	if !k.RunsKubeProxy() {
		c.ProxyConfig.Disabled = new(true)
	}
	if t.pool.Schedulable {
		c.AllowSchedulingOnControlPlanes = new(true)
	}
	if k.CNI.Name == api.CNICalico {
		c.ClusterInlineManifests = v1alpha1.ClusterInlineManifests{{
			InlineManifestName: "calico-settings", InlineManifestContents: fmt.Sprintf(calicoSettings, c.ClusterNetwork.PodSubnet[0]),
		}}
	}

	c.APIServerConfig.CertSANs = r.certSANs(t.endpoint)
	c.APIServerConfig.ExtraArgsConfig = apiServerArgs(k)
	if k.AuditLog != nil && !k.AuditLog.Enabled {
		// Talos always passes a policy and a log file, so off is a policy that logs nothing.
		c.APIServerConfig.AuditPolicyConfig = v1alpha1.Unstructured{Object: map[string]any{
			"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": []any{map[string]any{"level": "None"}},
		}}
	}
}

func (r *Renderer) certSANs(endpoint string) []string {
	var names []string
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if u, err := url.Parse(endpoint); err == nil {
		add(u.Hostname())
	}
	if vip := r.Cluster.Network.KubeAPIVIP; vip.IsValid() {
		add(vip.String())
	}
	for _, name := range r.Cluster.Kubernetes.CertSANs {
		add(name)
	}
	return names
}

// apiServerArgs leaves out what Talos passes anyway, so that spelling a default out restarts nothing.
func apiServerArgs(k api.Kubernetes) v1alpha1.Args {
	args := v1alpha1.Args{}
	set := func(name, value, standard string) {
		if value != standard {
			args[name] = v1alpha1.NewArgValue(value, nil)
		}
	}
	set("tls-cipher-suites", strings.Join(k.APIServerTLSCipherSuites, ","), "")
	if log, standard := k.AuditLog, api.DefaultAuditLog(); log != nil && log.Enabled {
		set("audit-log-maxage", strconv.Itoa(log.MaxAge), strconv.Itoa(standard.MaxAge))
		set("audit-log-maxbackup", strconv.Itoa(log.MaxBackup), strconv.Itoa(standard.MaxBackup))
		set("audit-log-maxsize", strconv.Itoa(log.MaxSize), strconv.Itoa(standard.MaxSize))
	}
	if oidc := k.OIDC; oidc != nil {
		set("oidc-issuer-url", oidc.IssuerURL, "")
		set("oidc-client-id", oidc.ClientID, "")
		set("oidc-username-claim", oidc.UsernameClaim, "")
		set("oidc-username-prefix", oidc.UsernamePrefix, "")
		set("oidc-groups-claim", oidc.GroupsClaim, "")
		set("oidc-groups-prefix", oidc.GroupsPrefix, "")
	}
	return args
}

// Package rancher imports a Rancher Cluster with its machine pools.
package rancher

import (
	"errors"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/kube"
)

// Format reads Rancher's provisioning Clusters and their machine configs.
func Format() convert.Format {
	return convert.Format{Name: "Rancher", Convert: convertFiles, Recognises: func(f *convert.File) bool {
		return slices.ContainsFunc(kube.Objects(f), func(v convert.Value) bool { return isCluster(v) || isMachineConfig(v) })
	}}
}

func isCluster(v convert.Value) bool {
	return v.Get("spec", "rkeConfig").IsMapping() ||
		v.Get("kind").Peek() == "Cluster" && strings.HasPrefix(v.Get("apiVersion").Peek(), "provisioning.cattle.io/")
}

func isMachineConfig(v convert.Value) bool {
	return strings.HasPrefix(v.Get("apiVersion").Peek(), "rke-machine-config.cattle.io/")
}

// A conversion is one Cluster on its way into a draft.
type conversion struct {
	*convert.Draft
	spec    convert.Value
	configs map[configName]convert.Value
}

func convertFiles(d *convert.Draft, files []*convert.File) error {
	c := conversion{Draft: d, configs: map[configName]convert.Value{}}
	var clusters []convert.Value
	for _, object := range kube.Objects(files...) {
		switch {
		case isCluster(object):
			clusters = append(clusters, object)
		case isMachineConfig(object):
			c.addConfig(object)
		default:
			kube.LeaveOut(object, "it is neither a Cluster nor a machine config")
		}
	}
	if len(clusters) != 1 {
		return hint.With(errors.New("import from Rancher: the input must hold exactly one Cluster"),
			"give the output of `kubectl get clusters.provisioning.cattle.io NAME -n fleet-default -o yaml`, with its machine configs")
	}
	c.spec = clusters[0].Get("spec")
	d.Set(kube.Name(clusters[0]), "name")
	c.kubernetes()
	c.backups()
	c.pools()
	c.pointToCounterparts()
	c.spec.Get("cloudCredentialSecretName").Drop("Rancher holds it; store the provider's credentials with `kubectl pools secrets set KEY`")
	c.spec.Get("rkeConfig", "upgradeStrategy").Drop("upgrades follow each pool's rolling_update and drain")
	return nil
}

func (c conversion) kubernetes() {
	if v := c.spec.Get("kubernetesVersion"); v.Exists() {
		c.Set(kube.Version(v), "kubernetes", "version")
	}
	global := c.spec.Get("rkeConfig", "machineGlobalConfig")
	for _, r := range []struct{ theirs, ours, absent string }{
		{"cluster-cidr", "pod_cidr", "10.42.0.0/16"},
		{"service-cidr", "service_cidr", "10.43.0.0/16"},
		{"cluster-domain", "dns_domain", ""},
	} {
		c.Set(r.absent, "kubernetes", r.ours)
		c.Set(global.Get(r.theirs).Text(), "kubernetes", r.ours)
	}
	if names := global.Get("tls-san"); names.IsList() {
		c.Set(names.Texts(), "kubernetes", "cert_sans")
	} else {
		c.Append(names.Text(), "kubernetes", "cert_sans")
	}
	switch cni, noProxy := global.Get("cni"), global.Get("disable-kube-proxy"); {
	case noProxy.Bool(false):
		c.Set("none", "kubernetes", "cni", "name")
		c.Set(false, "kubernetes", "kube_proxy")
		cni.Ignore()
		noProxy.Note("Flannel cannot replace kube-proxy, so kubernetes.cni is none; no node is Ready until you install a pod network that can, as from kubernetes.manifests")
	case cni.Peek() == "none" || cni.Peek() == "flannel":
		c.Set(cni.Text(), "kubernetes", "cni", "name")
	default:
		cni.Drop("Rancher installs it from a chart of its own; the pod network is Flannel unless you set kubernetes.cni")
	}
}

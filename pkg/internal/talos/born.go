package talos

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/siderolabs/crypto/x509"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
)

// foldNewer puts into v1alpha1 what workers must agree on, and what a cluster that began on Talos 1.14 has in documents of their own.
func foldNewer(cfg *v1alpha1.Config, machineConfig []byte) error {
	leaves, err := flatten(machineConfig)
	if err != nil {
		return err
	}
	m, c := cfg.MachineConfig, cfg.ClusterConfig
	text := func(kind string, keys ...string) string { return textOf(dig(leaves[kind], keys...)) }
	if leaves["KubeClusterConfig"] != nil {
		endpoint, err := url.Parse(text("KubeClusterConfig", "endpoint"))
		if err != nil {
			return errors.New("the endpoint of its KubeClusterConfig is no URL")
		}
		c.ClusterName, c.ControlPlane = text("KubeClusterConfig", "clusterName"), &v1alpha1.ControlPlaneConfig{Endpoint: &v1alpha1.Endpoint{URL: endpoint}}
	}
	if issuing := text("KubeAPIServerCAConfig", "issuingCA", "cert"); issuing != "" {
		c.ClusterCA = &x509.PEMEncodedCertificateAndKey{Crt: []byte(issuing)}
		for _, accepted := range texts(dig(leaves["KubeAPIServerCAConfig"], "acceptedCAs")) {
			if !bytes.Equal([]byte(accepted), c.ClusterCA.Crt) {
				c.ClusterAcceptedCAs = append(c.ClusterAcceptedCAs, &x509.PEMEncodedCertificate{Crt: []byte(accepted)})
			}
		}
	}
	if leaves["KubeAPIServerConfig"] != nil {
		c.APIServerConfig = &v1alpha1.APIServerConfig{ContainerImage: text("KubeAPIServerConfig", "image")}
	}
	if leaves["DiscoveryIdentityConfig"] != nil {
		c.ClusterID, c.ClusterSecret = text("DiscoveryIdentityConfig", "clusterID"), text("DiscoveryIdentityConfig", "clusterSecret")
	}
	if network := leaves["KubeNetworkConfig"]; network != nil {
		c.ClusterNetwork = &v1alpha1.ClusterNetworkConfig{
			DNSDomain: textOf(dig(network, "dnsDomain")), PodSubnet: texts(dig(network, "podSubnets")), ServiceSubnet: texts(dig(network, "serviceSubnets")),
		}
	}
	if kubelet := leaves["KubeletConfig"]; kubelet != nil {
		m.MachineKubelet = &v1alpha1.KubeletConfig{KubeletClusterDNS: texts(dig(kubelet, "clusterDNS"))}
	}
	if m.MachineFeatures == nil {
		m.MachineFeatures = &v1alpha1.FeaturesConfig{}
	}
	if port, is := dig(leaves["KubePrismConfig"], "port").(int); is {
		m.MachineFeatures.KubePrismSupport = &v1alpha1.KubePrism{ServerEnabled: new(true), ServerPort: port}
	}
	if hostDNS := dig(leaves["ResolverConfig"], "hostDNS"); hostDNS != nil && recode(hostDNS, &m.MachineFeatures.HostDNSSupport) != nil {
		return errors.New("the hostDNS of its ResolverConfig is not one that Talos would load")
	}
	// v1alpha1 has room for one service. Members find each other through any that they share.
	for _, path := range slices.Sorted(maps.Keys(leaves)) {
		if strings.HasPrefix(path, "DiscoveryServiceConfig/") {
			c.ClusterDiscoveryConfig = &v1alpha1.ClusterDiscoveryConfig{DiscoveryEnabled: new(true), DiscoveryRegistries: v1alpha1.DiscoveryRegistriesConfig{
				RegistryKubernetes: v1alpha1.RegistryKubernetesConfig{RegistryDisabled: new(true)},
				RegistryService:    v1alpha1.RegistryServiceConfig{RegistryEndpoint: text(path, "endpoint")},
			}}
			break
		}
	}
	return nil
}

// foldNewerKeys does the same for the private keys, which only the identity needs.
func foldNewerKeys(c *v1alpha1.ClusterConfig, machineConfig []byte) error {
	leaves, err := flatten(machineConfig)
	for kind, into := range map[string]**x509.PEMEncodedCertificateAndKey{"KubeAPIServerCAConfig": &c.ClusterCA, "KubeAggregatorCAConfig": &c.ClusterAggregatorCA} {
		if ca := dig(leaves[kind], "issuingCA"); ca != nil {
			*into = &x509.PEMEncodedCertificateAndKey{Crt: []byte(textOf(dig(ca, "cert"))), Key: []byte(textOf(dig(ca, "key")))}
		}
	}
	if key := textOf(dig(leaves["KubeServiceAccountConfig"], "issuer", "privateKey")); key != "" {
		c.ClusterServiceAccount = &x509.PEMEncodedKey{Key: []byte(key)}
	}
	for _, resource := range items(dig(leaves["KubeEtcdEncryptionConfig"], "config", "resources")) {
		for _, provider := range items(dig(resource, "providers")) {
			// The first key is the one that encrypts.
			if keys := items(dig(provider, "secretbox", "keys")); len(keys) > 0 && c.ClusterSecretboxEncryptionSecret == "" {
				c.ClusterSecretboxEncryptionSecret = textOf(dig(keys[0], "secret"))
			}
		}
	}
	return err
}

// Adoptable returns why our config cannot take the place of the one that a node runs.
func Adoptable(machineConfig []byte) error {
	leaves, err := flatten(machineConfig)
	for _, path := range slices.Sorted(maps.Keys(leaves)) {
		kind, _, _ := strings.Cut(path, "/")
		if _, replaces := replacingKinds[kind]; replaces {
			return fmt.Errorf("its config has %s, as that of a cluster which began on Talos 1.14 does, and this release writes those settings only in their older form", kind)
		}
	}
	return err
}

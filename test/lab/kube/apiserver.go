package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// A Site is where a control-plane program runs.
type Site struct {
	// Root is a folder that stands for the machine's file system.
	Root string
	// Tools holds the binaries.
	Tools string
	// Server is the address of the API server: its own, or the one that the program talks to.
	Server netip.AddrPort
}

func (s Site) program(name, image string, cfg config.Provider) (Program, error) {
	p := Program{
		name: name, image: image, binary: binaryFor(s.Tools, name, image), root: s.Root,
		files: map[string][]byte{}, certs: map[string]Identity{}, deadEnd: netip.AddrPortFrom(s.Server.Addr(), 1),
	}
	if isolated(s.Server.Addr()) {
		// The lab's own addresses would go to the dead end too, and the namespace has no way out to guard.
		p.binary, p.args = "env", []string{"NO_PROXY=*", p.binary}
	}
	cluster := cfg.Cluster()
	if cluster.IssuingCA() == nil || cluster.AggregatorCA() == nil || cluster.ServiceAccount() == nil || cluster.Etcd().CA() == nil {
		return p, errors.New("the config lacks the secrets of a control plane")
	}
	files, err := cfg.Machine().Files()
	for _, file := range files {
		p.files[file.Path()] = []byte(file.Content())
	}
	return p, err
}

type object = map[string]any

// APIServer returns the kube-apiserver of a control plane. Its certificate is also good for hosts.
func APIServer(site Site, cfg config.Provider, hosts []string) (Program, error) {
	const secrets, configs = constants.KubernetesAPIServerSecretsDir + "/", constants.KubernetesAPIServerConfigDir + "/"
	cluster := cfg.Cluster()
	p, err := site.program("kube-apiserver", cluster.APIServer().Image(), cfg)
	if err != nil {
		return p, err
	}
	serviceIPs, err := cluster.Network().APIServerIPs()
	if err != nil {
		return p, err
	}
	hosts = slices.Concat(hosts, cluster.CertSANs(), []string{
		cluster.Endpoint().Hostname(), "localhost", "127.0.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + cluster.Network().DNSDomain(),
	})
	for _, ip := range serviceIPs {
		hosts = append(hosts, ip.String())
	}
	p.certs[secrets+"apiserver"] = Identity{CA: cluster.IssuingCA(), Name: "kube-apiserver", Groups: []string{"kube-master"}, Hosts: hosts}
	p.certs[secrets+"apiserver-kubelet-client"] = Identity{CA: cluster.IssuingCA(), Name: "apiserver-kubelet-client", Groups: []string{"system:masters"}}
	p.certs[secrets+"front-proxy-client"] = Identity{CA: cluster.AggregatorCA(), Name: "front-proxy-client"}
	p.certs[secrets+"etcd-client"] = Identity{CA: cluster.Etcd().CA(), Name: "kube-apiserver"}
	p.files[secrets+"ca.crt"] = roots(cfg)
	p.files[secrets+"aggregator-ca.crt"] = cluster.AggregatorCA().Crt
	p.files[secrets+"etcd-client-ca.crt"] = cluster.Etcd().CA().Crt
	p.files[secrets+"service-account.key"] = cluster.ServiceAccount().Key
	for name, content := range map[string]object{
		secrets + "encryptionconfig.yaml":         encryptionConfig(cfg),
		configs + "admission-control-config.yaml": admissionConfig(cfg),
		configs + "auditpolicy.yaml":              cluster.APIServer().AuditPolicy(),
		configs + "egress.yaml":                   noEgress(),
	} {
		if p.files[name], err = json.Marshal(content); err != nil {
			return p, err
		}
	}

	endpoint, address := cluster.Endpoint().String(), site.Server.Addr()
	p.await = func(ctx context.Context) { AwaitAPIServer(ctx, site.Server, cfg, 200*time.Millisecond) }
	f := flags{
		defaults: map[string]string{
			"admission-control-config-file":      configs + "admission-control-config.yaml",
			"allow-privileged":                   "true",
			"anonymous-auth":                     "false",
			"api-audiences":                      endpoint,
			"audit-log-maxage":                   "30",
			"audit-log-maxbackup":                "10",
			"audit-log-maxsize":                  "100",
			"audit-log-path":                     constants.KubernetesAuditLogDir + "/kube-apiserver.log",
			"audit-policy-file":                  configs + "auditpolicy.yaml",
			"authorization-mode":                 "Node,RBAC",
			"client-ca-file":                     secrets + "ca.crt",
			"enable-admission-plugins":           "NodeRestriction",
			"enable-bootstrap-token-auth":        "true",
			"encryption-provider-config":         secrets + "encryptionconfig.yaml",
			"etcd-cafile":                        secrets + "etcd-client-ca.crt",
			"etcd-certfile":                      secrets + "etcd-client.crt",
			"etcd-keyfile":                       secrets + "etcd-client.key",
			"etcd-servers":                       "https://" + netip.AddrPortFrom(address, constants.EtcdClientPort).String(),
			"kubelet-client-certificate":         secrets + "apiserver-kubelet-client.crt",
			"kubelet-client-key":                 secrets + "apiserver-kubelet-client.key",
			"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
			"profiling":                          "false",
			"proxy-client-cert-file":             secrets + "front-proxy-client.crt",
			"proxy-client-key-file":              secrets + "front-proxy-client.key",
			"requestheader-allowed-names":        "front-proxy-client",
			"requestheader-client-ca-file":       secrets + "aggregator-ca.crt",
			"requestheader-extra-headers-prefix": "X-Remote-Extra-",
			"requestheader-group-headers":        "X-Remote-Group",
			"requestheader-username-headers":     "X-Remote-User",
			"service-account-issuer":             endpoint,
			"service-account-key-file":           secrets + "service-account.key",
			"service-account-signing-key-file":   secrets + "service-account.key",
			"service-cluster-ip-range":           strings.Join(cluster.Network().ServiceCIDRs(), ","),
			"tls-cert-file":                      secrets + "apiserver.crt",
			"tls-cipher-suites": "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256," +
				"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256," +
				"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
			"tls-min-version":      "VersionTLS12",
			"tls-private-key-file": secrets + "apiserver.key",
		},
		additive: []string{"enable-admission-plugins", "feature-gates", "authorization-mode", "tls-cipher-suites"},
		denied: []string{
			"etcd-servers", "client-ca-file", "requestheader-client-ca-file", "proxy-client-cert-file", "proxy-client-key-file",
			"encryption-provider-config", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "kubelet-client-certificate", "kubelet-client-key",
			"service-account-key-file", "service-account-signing-key-file", "tls-cert-file", "tls-private-key-file", "authorization-config",
		},
		forced: map[string]string{
			"advertise-address":      address.String(),
			"bind-address":           address.String(),
			"secure-port":            strconv.Itoa(int(site.Server.Port())),
			"etcd-servers-overrides": "",
		},
	}
	if !isolated(address) {
		f.forced["egress-selector-config-file"] = configs + "egress.yaml"
		// An Endpoints object cannot hold a loopback address. A real worker finds trustd by it.
		f.forced["endpoint-reconciler-type"] = "none"
	}
	err = p.setArgs(f, cluster.APIServer().ExtraArgs(), cluster.APIServer().ExtraVolumes())
	return p, err
}

func encryptionConfig(cfg config.Provider) object {
	var providers []object
	if secret := cfg.Cluster().SecretboxEncryptionSecret(); secret != "" {
		providers = append(providers, object{"secretbox": object{"keys": []object{{"name": "key2", "secret": secret}}}})
	}
	if secret := cfg.Cluster().AESCBCEncryptionSecret(); secret != "" {
		providers = append(providers, object{"aescbc": object{"keys": []object{{"name": "key1", "secret": secret}}}})
	}
	return object{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []object{{"resources": []string{"secrets"}, "providers": append(providers, object{"identity": object{}})}},
	}
}

func admissionConfig(cfg config.Provider) object {
	plugins := []object{}
	for _, plugin := range cfg.Cluster().APIServer().AdmissionControl() {
		plugins = append(plugins, object{"name": plugin.Name(), "configuration": plugin.Configuration()})
	}
	return object{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}
}

// noEgress sends what is meant for webhooks, services and pods to a socket that does not exist.
func noEgress() object {
	nowhere := object{"proxyProtocol": "HTTPConnect", "transport": object{"uds": object{"udsName": "network-is-unreachable"}}}
	return object{
		"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
		"egressSelections": []object{{"name": "cluster", "connection": nowhere}, {"name": "controlplane", "connection": nowhere}},
	}
}

// AwaitAPIServer returns once the server is ready, or ctx has ended.
func AwaitAPIServer(ctx context.Context, server netip.AddrPort, cfg config.Provider, interval time.Duration) {
	ready := func() bool {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		admin, err := connectAdmin(ctx, server, cfg)
		if err != nil {
			return false
		}
		client, err := corev1client.NewForConfig(admin)
		return err == nil && client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil
	}
	for Sleep(ctx, interval) && !ready() {
	}
}

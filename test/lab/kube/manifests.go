package kube

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

//go:embed manifests.tmpl
var manifestTemplates string

// Manifests are the bootstrap objects of a cluster, by the id of their COSI resource.
type Manifests map[string][]*unstructured.Unstructured

// RenderManifests returns Talos's own manifests and the config's inline ones. It fetches no URL.
// With an error it still returns those that could be read.
func RenderManifests(cfg config.Provider) (Manifests, error) {
	templates, err := template.New("").Parse(manifestTemplates)
	if err != nil {
		return nil, err
	}
	cluster := cfg.Cluster()
	values := object{
		"Cluster": cluster, "Flannel": constants.FlannelVersion, "ProxyArgs": proxyArgs(cfg),
		"KubePrism": cfg.Machine().Features().KubePrism(),
	}
	texts := map[string]string{}
	for id, wanted := range map[string]bool{
		"00-kubelet-bootstrapping-token": true,
		"01-csr-node-bootstrap":          true,
		"05-flannel":                     cluster.Network().CNI().Name() == constants.FlannelCNI,
		"10-kube-proxy":                  cluster.Proxy().Enabled(),
		"11-core-dns":                    cluster.CoreDNS().Enabled(),
		"11-core-dns-svc":                cluster.CoreDNS().Enabled(),
		"11-kube-config-in-cluster":      true,
		"13-talos-service-account-crd":   cfg.Machine().Features().KubernetesTalosAPIAccess().Enabled(),
	} {
		if wanted {
			var text strings.Builder
			if err := templates.ExecuteTemplate(&text, id, values); err != nil {
				return nil, err
			}
			texts[id] = text.String()
		}
	}
	for _, inline := range cluster.InlineManifests() {
		texts["99-"+inline.Name()] = inline.Contents()
	}
	manifests := Manifests{}
	var errs []error
	for id, text := range texts {
		if objects, err := decodeObjects(text); err != nil {
			errs = append(errs, fmt.Errorf("manifest %s: %w", id, err))
		} else {
			manifests[id] = objects
		}
	}
	return manifests, errors.Join(errs...)
}

// proxyArgs returns kube-proxy's command line, in which an extra argument takes the place of Talos's own.
func proxyArgs(cfg config.Provider) []string {
	proxy := cfg.Cluster().Proxy()
	merged := map[string][]string{
		"cluster-cidr": {strings.Join(cfg.Cluster().Network().PodCIDRs(), ",")},
		"kubeconfig":   {"/etc/kubernetes/kubeconfig"},
		"proxy-mode":   {cmp.Or(proxy.Mode(), "nftables")},
	}
	maps.Copy(merged, proxy.ExtraArgs())
	var args []string
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		for _, value := range merged[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

func decodeObjects(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var item *unstructured.Unstructured
		if err := decoder.Decode(&item); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		switch {
		case item == nil || item.Object == nil:
		case item.IsList():
			list, err := item.ToList()
			if err != nil {
				return nil, err
			}
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
		default:
			objects = append(objects, item)
		}
	}
}

// CreateMissing creates the objects that do not exist, and never updates one.
func (m Manifests) CreateMissing(ctx context.Context, server netip.AddrPort, cfg config.Provider) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	admin, err := connectAdmin(ctx, server, cfg)
	if err != nil {
		return err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(admin)
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(admin)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(m)) {
		for _, item := range m[id] {
			if err := createMissing(ctx, client, mapper, item); err != nil {
				errs = append(errs, fmt.Errorf("%s %s: %w", item.GetKind(), item.GetName(), err))
			}
		}
	}
	return errors.Join(errs...)
}

func createMissing(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, item *unstructured.Unstructured) error {
	kind := item.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		if namespace = item.GetNamespace(); namespace == "" {
			namespace = metav1.NamespaceDefault
		}
	}
	objects := client.Resource(mapping.Resource).Namespace(namespace)
	if _, err = objects.Get(ctx, item.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
		_, err = objects.Create(ctx, item, metav1.CreateOptions{FieldManager: "talos"})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

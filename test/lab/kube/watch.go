package kube

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/siderolabs/talos/pkg/machinery/config"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const byNode = "node"

// A Watch follows a cluster's pods, Nodes and volumes once for all of its kubelets. The zero value is ready for use.
type Watch struct {
	podsStarted atomic.Uint32

	mu       sync.Mutex
	kubelets map[string][]Alarm
	// The caches are nil while no API server is followed.
	pods, nodes cache.Indexer
	// volumes is as last seen, since data outlasts the API server.
	volumes cache.Store
}

// Run follows the API server until ctx ends.
func (w *Watch) Run(ctx context.Context, server netip.AddrPort, cfg config.Provider) error {
	ctx = klog.NewContext(ctx, klog.Logger{}) // Losing an API server is no news here.
	admin, err := connectAdmin(ctx, server, cfg)
	if err != nil {
		return err
	}
	admin.Timeout = 0
	client, err := corev1client.NewForConfig(admin)
	if err != nil {
		return err
	}
	pods := cache.NewSharedIndexInformer(
		cache.NewListWatchFromClient(client.RESTClient(), "pods", metav1.NamespaceAll, fields.OneTermNotEqualSelector("spec.nodeName", "")),
		&corev1.Pod{}, 0, cache.Indexers{byNode: func(pod any) ([]string, error) { return []string{nodeOf(pod)}, nil }})
	nodes := cache.NewSharedIndexInformer(
		cache.NewListWatchFromClient(client.RESTClient(), "nodes", metav1.NamespaceAll, fields.Everything()), &corev1.Node{}, 0, nil)
	volumes := cache.NewSharedInformer(
		cache.NewListWatchFromClient(client.RESTClient(), "persistentvolumes", metav1.NamespaceAll, fields.Everything()), &corev1.PersistentVolume{}, 0)
	go volumes.RunWithContext(ctx)
	for _, informer := range []cache.SharedIndexInformer{pods, nodes} {
		if err := informer.SetTransform(dropManagedFields); err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: w.notify, UpdateFunc: func(_, changed any) { w.notify(changed) }, DeleteFunc: w.notify,
		}); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	if cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, nodes.HasSynced) {
		w.show(pods.GetIndexer(), nodes.GetIndexer())
		if cache.WaitForCacheSync(ctx.Done(), volumes.HasSynced) {
			w.mu.Lock()
			w.volumes = volumes.GetStore()
			w.mu.Unlock()
		}
		<-ctx.Done()
		w.show(nil, nil)
	}
	return nil
}

func dropManagedFields(item any) (any, error) {
	if meta, ok := item.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return item, nil
}

func nodeOf(item any) string {
	switch item := item.(type) {
	case *corev1.Pod:
		return item.Spec.NodeName
	case *corev1.Node:
		return item.Name
	case cache.DeletedFinalStateUnknown:
		return nodeOf(item.Obj)
	}
	return ""
}

func (w *Watch) show(pods, nodes cache.Indexer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pods, w.nodes = pods, nodes
	for _, alarms := range w.kubelets {
		for _, alarm := range alarms {
			alarm.Ring()
		}
	}
}

func (w *Watch) notify(item any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, alarm := range w.kubelets[nodeOf(item)] {
		alarm.Ring()
	}
}

// subscribe rings the alarm for each change to the Node or its pods, until ctx ends.
func (w *Watch) subscribe(ctx context.Context, node string, alarm Alarm) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kubelets == nil {
		w.kubelets = map[string][]Alarm{}
	}
	w.kubelets[node] = append(w.kubelets[node], alarm)
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		i := slices.Index(w.kubelets[node], alarm)
		w.kubelets[node] = slices.Delete(w.kubelets[node], i, i+1)
	})
}

// view returns the Node, which may be nil, and its pods. They are shared and must not be changed.
func (w *Watch) view(name string) (node *corev1.Node, pods []*corev1.Pod, known bool) {
	w.mu.Lock()
	podCache, nodeCache := w.pods, w.nodes
	w.mu.Unlock()
	if podCache == nil {
		return nil, nil, false
	}
	if item, found, _ := nodeCache.GetByKey(name); found {
		node = item.(*corev1.Node)
	}
	items, _ := podCache.ByIndex(byNode, name) // It fails only for an unknown index.
	for _, item := range items {
		pods = append(pods, item.(*corev1.Pod))
	}
	return node, pods, true
}

// Machine returns the Node of the machine with that UUID, or nil, and the running pods that a drain would evict from it.
func (w *Watch) Machine(uuid string) (node *corev1.Node, evictable []string) {
	for _, candidate := range w.Nodes() {
		if strings.EqualFold(candidate.Status.NodeInfo.SystemUUID, uuid) {
			node = candidate
		}
	}
	if node == nil {
		return nil, nil
	}
	_, pods, _ := w.view(node.Name)
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && !isMirror(pod) && daemonSetOf(pod) == "" {
			evictable = append(evictable, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(evictable)
	return node, evictable
}

// Nodes returns the Nodes, which are shared and must not be changed.
func (w *Watch) Nodes() []*corev1.Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.nodes == nil {
		return nil
	}
	var nodes []*corev1.Node
	for _, item := range w.nodes.List() {
		nodes = append(nodes, item.(*corev1.Node))
	}
	return nodes
}

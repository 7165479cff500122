package converge

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
)

// nodeFanOut bounds the connections to Talos nodes that are open at once.
const nodeFanOut = 64

// A View is the cluster as observed, and the way to its Kubernetes.
type View struct {
	cluster.Observed
	Kube *kube.Client
	// unmarked names the machines that are only about to be adopted.
	unmarked []string
}

// Observe reads the provider, Talos and Kubernetes. Only the provider's silence is an error.
func (w *Workspace) Observe(ctx context.Context) (*View, error) {
	return w.observe(ctx, nil, nil)
}

// observe reuses client if there is one. It also looks for the machines in also, which the snapshot may not know yet.
func (w *Workspace) observe(ctx context.Context, client *kube.Client, also []cluster.Machine) (*View, error) {
	inventory, err := w.takeInventory(ctx, also)
	if err != nil {
		return nil, err
	}
	return w.observeGuests(ctx, client, inventory)
}

func (w *Workspace) takeInventory(ctx context.Context, also []cluster.Machine) (cluster.Inventory, error) {
	known := slices.Concat(also, w.withoutRelisted(machinesOf(w.Snapshot)))
	var refs []cluster.Ref
	listed := map[cluster.Ref]bool{}
	for _, m := range known {
		if !listed[m.Ref] {
			refs, listed[m.Ref] = append(refs, m.Ref), true
		}
	}
	inventory, err := w.provider.Observe(ctx, refs)
	fillIn(inventory.Machines, known)
	inventory.Unheard = slices.DeleteFunc(inventory.Unheard, w.isFenced)
	return inventory, err
}

// fillIn completes what the provider cannot see at the moment. Talos confirms the UUID at an address before any use.
func fillIn(machines, known []cluster.Machine) {
	byName := map[string]cluster.Machine{}
	for _, m := range slices.Backward(known) {
		byName[m.Name] = m
	}
	for i := range machines {
		m, earlier := &machines[i], byName[machines[i].Name]
		if m.UUID == "" && m.ProviderID == earlier.ProviderID {
			m.UUID = earlier.UUID
		}
		if m.UUID != earlier.UUID {
			continue
		}
		if !m.Address.IsValid() {
			m.Address = earlier.Address
		}
		if m.Power == cluster.PowerUnknown {
			m.Size = earlier.Size
			if earlier.IsListed() {
				m.Mark = earlier.Mark
			}
		}
	}
}

func (w *Workspace) observeGuests(ctx context.Context, client *kube.Client, inventory cluster.Inventory) (*View, error) {
	v := &View{Kube: client, Observed: cluster.Observed{Inventory: inventory, External: w.external, Talos: map[string]cluster.Talos{}, Silent: map[string]string{}}}
	controlPlanes := cluster.ControlPlanes(v.Machines)
	w.publicAPI, w.talos = inventory.PublicAPI, w.talos.Through(func() []cluster.Machine { return controlPlanes })
	w.identify(ctx, v.Machines)
	var group sync.WaitGroup
	group.Go(func() { w.observeTalos(ctx, &v.Observed) })
	group.Go(func() { v.Etcd = w.talos.Etcd(ctx, cluster.ControlPlanes(v.Machines)) })
	var err error
	if client != nil && client.Usable() {
		// An error is the state's Problem.
		v.Kubernetes, _ = client.Observe(ctx)
	} else {
		v.Kube, v.Kubernetes, err = kube.Connect(ctx, w.Kubeconfig, w.target(v.Machines))
	}
	if err == nil && v.Kubernetes.Known && len(controlPlanes) > 0 {
		// Without them, the static pods are judged by what Talos says.
		v.Kubernetes.MirrorPods, _ = v.Kube.MirrorPods(ctx)
	}
	group.Wait()
	if err != nil {
		return nil, err
	}
	v.Kubernetes.AwaitingNetwork = w.Cluster().Kubernetes.CNI.Name == api.CNINone && !w.Snapshot.NetworkSeen && !v.Kubernetes.AnyReady()
	identifyByNodes(&v.Observed)
	w.disownStrangers(&v.Observed)
	w.probeOrphans(ctx, &v.Observed)
	w.observeAddons(ctx, v)
	return v, context.Cause(ctx)
}

func (w *Workspace) observeTalos(ctx context.Context, o *cluster.Observed) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(nodeFanOut)
	for _, m := range o.Machines {
		if m.Power != cluster.Running {
			continue
		}
		group.Go(func() error {
			running, err := w.talos.Node(m).Observe(ctx)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				o.Silent[m.Name] = err.Error()
			} else {
				o.Talos[m.Name] = running
			}
			return nil
		})
	}
	_ = group.Wait()
}

// probeOrphans asks for the machine of each of our Nodes that the provider does not list, before it is taken for gone.
func (w *Workspace) probeOrphans(ctx context.Context, o *cluster.Observed) {
	listed := map[string]bool{}
	for _, m := range o.Machines {
		listed[m.UUID] = true
	}
	var orphans []cluster.Node
	for _, node := range o.Kubernetes.Nodes {
		if !listed[node.UUID] && node.Metadata.Labels[cluster.PoolLabel] != "" {
			orphans = append(orphans, node)
		}
	}
	var group sync.WaitGroup
	for i, node := range orphans {
		group.Go(func() {
			_, err := w.talos.Node(cluster.Machine{Ref: cluster.Ref{UUID: node.UUID}, Address: node.Address}).BootID(ctx)
			orphans[i].Alive = err == nil
		})
	}
	group.Wait()
	for _, node := range orphans {
		o.Kubernetes.Nodes[node.Name] = node
	}
}

func isProxied(address netip.Addr) bool {
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: address.String()}})
	return proxy != nil
}

// Describe says which credentials reach Kubernetes, for the heading of a plan.
func (v *View) Describe() string {
	switch {
	case v.Kube == nil:
		return "from the snapshot"
	case len(v.Machines) == 0 && v.External.Cluster == nil:
		return "new cluster"
	case v.Kube.Context == kube.Minted:
		return "minted credentials"
	}
	return fmt.Sprintf("context %s", v.Kube.Context)
}

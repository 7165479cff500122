package enginetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// apiOutage is how long the real client waits for an API that is away.
const apiOutage = 2 * time.Minute

var (
	errAPIDown   = errors.New("connection refused")
	errStaleNode = errors.New("the Node belongs to another machine")
)

type kubeconfig struct{ *Process }

func (k kubeconfig) Connect(ctx context.Context, target kube.Target) (ports.Connection, cluster.Kubernetes, error) {
	if len(target.Servers) == 0 {
		return ports.Connection{Context: kube.Minted, Own: true}, cluster.Kubernetes{Problem: "the cluster has no control plane yet"}, nil
	}
	c, _ := k.Mint(ctx, target, target.Servers[0])
	state, _ := c.Observe(ctx)
	return c, state, nil
}

func (k kubeconfig) Mint(_ context.Context, target kube.Target, server string) (ports.Connection, error) {
	k.Change(func() { k.judgeTarget(target) })
	return ports.Connection{Kubernetes: kubernetes{k.Process, kubernetesClient(target)}, Context: kube.Minted, Server: server, Own: true}, nil
}

func (kubeconfig) Merge(kube.Target, string, time.Duration) (string, bool, error) {
	return "admin@lab", true, nil
}
func (kubeconfig) Forget(kube.Target) error { return nil }

type kubernetes struct {
	*Process
	client trust
}

func (k kubernetes) once(ctx context.Context, name string, answer func()) error {
	return k.read(ctx, name, func() error {
		if !k.HasQuorum() {
			return errAPIDown
		}
		if !k.client.meets(k.apiServer()) {
			return errors.New("the API refuses the certificate, or has an unknown one")
		}
		answer()
		return nil
	})
}

// ask outlasts a short outage.
func (k kubernetes) ask(ctx context.Context, name string, answer func()) error {
	for began := time.Now(); ; {
		err := k.once(ctx, name, answer)
		if !errors.Is(err, errAPIDown) || time.Since(began) > apiOutage {
			return err
		}
		if err := wait.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
	}
}

func (k kubernetes) tell(ctx context.Context, name string, change func() error) error {
	if err := k.ask(ctx, "reach the API to "+name, func() {}); err != nil {
		return err
	}
	return k.write(ctx, name, change)
}

// edit passes over a Node that is not there, unless it is needed.
func (k kubernetes) edit(ctx context.Context, verb string, ref cluster.Ref, needed bool, edit func(*node)) error {
	return k.tell(ctx, verb+" "+ref.Name, func() error {
		switch n := k.nodes[ref.Name]; {
		case n == nil && needed:
			return errors.New("there is no such Node")
		case n == nil:
		case n.UUID != ref.UUID:
			return errStaleNode
		default:
			if m := k.find(ref); m != nil {
				k.judgeChange(m)
			}
			edit(n)
		}
		return nil
	})
}

func ignoreStale(err error) error {
	if errors.Is(err, errStaleNode) {
		return nil
	}
	return err
}

func (k kubernetes) Kubectl(arguments string) string { return "kubectl " + arguments }

func (k kubernetes) Observe(ctx context.Context) (state cluster.Kubernetes, err error) {
	err = k.once(ctx, "list Nodes", func() { state = cluster.Kubernetes{Known: true, Nodes: k.Nodes()} })
	if err != nil {
		state.Problem = err.Error()
	}
	return state, err
}

func (k kubernetes) Node(ctx context.Context, name string) (found *cluster.Node, err error) {
	err = k.ask(ctx, "get Node "+name, func() {
		if n := k.nodes[name]; n != nil {
			found = new(n.describe())
		}
	})
	return found, err
}

func (k kubernetes) AwaitNode(ctx context.Context, ref cluster.Ref, unmet func(cluster.Node) string) error {
	for {
		lacking := "its Node has not registered"
		_ = k.once(ctx, "watch Node "+ref.Name, func() {
			if n := k.nodes[ref.Name]; n != nil && n.UUID == ref.UUID {
				lacking = unmet(n.describe())
			}
		})
		if lacking == "" {
			return nil
		}
		if err := wait.Sleep(ctx, 2*time.Second); err != nil {
			return fmt.Errorf("%w: %s", err, lacking)
		}
	}
}

func (k kubernetes) Heartbeat(ctx context.Context, name string) (beat time.Time, err error) {
	err = k.ask(ctx, "get the lease of "+name, func() {
		if n := k.nodes[name]; n != nil {
			beat = n.beat
		}
	})
	return beat, err
}

func (k kubernetes) MirrorPods(ctx context.Context) (pods map[string]cluster.MirrorPod, err error) {
	err = k.once(ctx, "list mirror pods", func() {
		pods = map[string]cluster.MirrorPod{}
		for name, n := range k.nodes {
			pods["kube-apiserver-"+name] = cluster.MirrorPod{Container: n.BootID, Ready: n.Ready}
		}
	})
	return pods, err
}

func (k kubernetes) SetMetadata(ctx context.Context, ref cluster.Ref, want cluster.Metadata) error {
	return k.edit(ctx, "label", ref, true, func(n *node) {
		n.ProviderID, n.Owned = cmp.Or(n.ProviderID, ref.NodeProviderID()), want.Keys()
		n.Metadata = want
	})
}

func (k kubernetes) RemoveTaint(ctx context.Context, ref cluster.Ref, taint api.Taint) error {
	return k.edit(ctx, "untaint", ref, true, func(n *node) {
		n.Metadata.Taints = slices.DeleteFunc(slices.Clone(n.Metadata.Taints), func(t api.Taint) bool { return t.Key == taint.Key })
	})
}

func (k kubernetes) DeleteNode(ctx context.Context, ref cluster.Ref) error {
	return ignoreStale(k.edit(ctx, "delete the Node", ref, false, func(n *node) {
		k.judgeRelease(ref)
		n.Finalizers = k.Finalizers
		if len(n.Finalizers) == 0 {
			delete(k.nodes, ref.Name)
		}
	}))
}

func (k kubernetes) Cordon(ctx context.Context, ref cluster.Ref) error {
	return k.edit(ctx, "cordon", ref, false, func(n *node) {
		k.judgeCordon(ref)
		n.OurCordon, n.Cordoned = n.OurCordon || !n.Cordoned, true
	})
}

func (k kubernetes) Uncordon(ctx context.Context, ref cluster.Ref) error {
	return k.edit(ctx, "uncordon", ref, false, func(n *node) {
		n.Cordoned, n.OurCordon, n.released = n.Cordoned && !n.OurCordon, false, false
	})
}

func (k kubernetes) Release(ctx context.Context, ref cluster.Ref) error {
	return ignoreStale(k.edit(ctx, "release", ref, false, func(n *node) {
		k.judgeRelease(ref)
		n.released = true
	}))
}

// machineOf returns the machine whose kubelet goes by a name, or a blank one.
func (w *World) machineOf(name string) *Machine {
	if at := slices.IndexFunc(w.machines, func(m *Machine) bool { return m.Name == name }); at >= 0 {
		return w.machines[at]
	}
	return &Machine{}
}

func (k kubernetes) Drain(ctx context.Context, name string, timeout time.Duration, progress func(string)) error {
	blocked := false
	err := k.tell(ctx, "drain "+name, func() error {
		m := k.machineOf(name)
		blocked = m.Guarded && m.hasPods
		m.hasPods = blocked
		return nil
	})
	if err != nil {
		return err
	}
	if !blocked {
		return wait.Sleep(ctx, 5*time.Second)
	}
	progress("draining: a budget blocks")
	if err := wait.Sleep(ctx, timeout); err != nil {
		return err
	}
	k.Change(func() { k.blocked = append(k.blocked, name) })
	return &kube.BlockedError{Timeout: timeout, Blockers: "disruption budget shop/db"}
}

func (k kubernetes) LocalVolumes(ctx context.Context, name string) (volumes []string, err error) {
	err = k.once(ctx, "list the volumes of "+name, func() { volumes = slices.Clone(k.machineOf(name).Volumes) })
	return volumes, err
}

func (k kubernetes) Obstacles(ctx context.Context, names []string) (map[string]cluster.Obstacles, error) {
	all := map[string]cluster.Obstacles{}
	return all, k.once(ctx, "list workloads", func() {
		for _, name := range names {
			found := cluster.Obstacles{LocalVolumes: slices.Clone(k.machineOf(name).Volumes)}
			if k.machineOf(name).Guarded {
				found.Budgets = []string{"shop/db"}
			}
			all[name] = found
		}
	})
}

// Workloads has no pods, since the world in memory has no scheduler.
func (k kubernetes) Workloads(ctx context.Context) (rehearsal.Workloads, error) {
	return rehearsal.Workloads{}, k.once(ctx, "list pods", func() {})
}

// Checker takes every condition to hold while no machine is hung.
func (k kubernetes) Checker(context.Context, api.WaitFor) (func(context.Context) error, error) {
	return func(ctx context.Context) (unmet error) {
		err := k.once(ctx, "check wait_for", func() {
			if slices.ContainsFunc(k.machines, func(m *Machine) bool { return m.Hung }) {
				unmet = errors.New("the storage is degraded")
			}
		})
		return cmp.Or(err, unmet)
	}, nil
}

func (k kubernetes) CreateObject(ctx context.Context, o cluster.Object) error {
	return k.tell(ctx, "create "+o.File, func() error {
		if k.objects[o.File] == nil {
			k.objects[o.File] = o.Digests
		}
		return nil
	})
}

func (k kubernetes) UpdateSecrets(ctx context.Context, o cluster.Object) error {
	return k.tell(ctx, "update "+o.File, func() error {
		k.objects[o.File] = o.Digests
		return nil
	})
}

func (k kubernetes) ChangedSecrets(ctx context.Context, objects []cluster.Object) ([][]string, error) {
	changed := make([][]string, len(objects))
	return changed, k.once(ctx, "get the objects", func() {
		for i, o := range objects {
			for name, digest := range o.Digests {
				if have := k.objects[o.File]; have != nil && have[name] != digest {
					changed[i] = append(changed[i], name)
				}
			}
		}
	})
}

func (k kubernetes) PublishCAs(ctx context.Context, _ []byte) error {
	return k.tell(ctx, "publish the CAs", func() error { return nil })
}

func (k kubernetes) Retire(ctx context.Context, retired cluster.Retired) ([]kube.Workload, error) {
	return []kube.Workload{{Kind: "DaemonSet", Namespace: "kube-system", Name: "kube-flannel"}}, k.tell(ctx, "retire the old keys", func() error {
		maps.DeleteFunc(k.bootstrapTokens, func(token string, _ bool) bool { return slices.Contains(retired.TokenIDs, token[:6]) })
		return nil
	})
}

func (k kubernetes) ApplyManifests(ctx context.Context, _ []map[string]any) ([]kube.Workload, []string, error) {
	return []kube.Workload{{Kind: "DaemonSet", Namespace: "kube-system", Name: "kube-proxy"}}, nil, k.tell(ctx, "apply manifests", func() error { return nil })
}

func (k kubernetes) AdvanceRollout(ctx context.Context, _ kube.Workload) (kube.Rollout, error) {
	return kube.Rollout{Ready: 1}, k.once(ctx, "get a rollout", func() {})
}

func (k kubernetes) RemoveCoreDNS(ctx context.Context, _ cluster.Manifests) (string, error) {
	return "", k.tell(ctx, "delete CoreDNS", func() error { return nil })
}

func (k kubernetes) ApplyAddon(ctx context.Context, addon cluster.Addon) error {
	return k.tell(ctx, "apply "+addon.Name, func() error {
		k.addons[addon.Name] = cluster.AppliedAddon{Summary: addon.Summary, Hash: addon.Hash}
		return nil
	})
}

func (k kubernetes) RemoveAddon(ctx context.Context, name string) error {
	return k.tell(ctx, "delete "+name, func() error {
		delete(k.addons, name)
		return nil
	})
}

func (k kubernetes) Addons(ctx context.Context) (addons cluster.Addons) {
	_ = k.once(ctx, "list add-ons", func() { addons = cluster.Addons{Known: true, Applied: maps.Clone(k.addons)} })
	return addons
}

func (kubernetes) CheckAddon(context.Context, cluster.Addon) error   { return nil }
func (kubernetes) InUse(context.Context, []string) ([]string, error) { return nil, nil }

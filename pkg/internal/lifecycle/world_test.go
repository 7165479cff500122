package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// A world is three control planes and a worker in memory, of which one is to be removed.
// Its ports have only what a removal needs, and panic at any other call.
type world struct {
	step     plan.Step
	machines []cluster.Machine
	// node is the step's, or nil.
	node    *cluster.Node
	etcd    cluster.Etcd
	volumes []string
	// silent means that the step's machine did not answer when the plan was made.
	silent   bool
	lockLost bool
	// balanced means that the provider has a load balancer.
	balanced bool
	// hooks run when a write of that name is asked for, and their error is its result.
	hooks  map[string]func() error
	writes []string
}

func newWorld(leaving string) *world {
	w := &world{etcd: cluster.Etcd{Known: true}, hooks: map[string]func() error{}}
	for i, name := range []string{"cp-1", "cp-2", "cp-3", "worker"} {
		m := cluster.Machine{Ref: cluster.Ref{Name: name, UUID: "uuid-" + name}, Power: cluster.Running, Mark: cluster.Mark{Pool: "worker", Number: i + 1}}
		if name != "worker" {
			m.Mark.Pool = api.ControlPlanePool
			w.etcd.Members = append(w.etcd.Members, cluster.Member{ID: uint64(i), Name: name, Healthy: true})
		}
		w.machines = append(w.machines, m)
		if name == leaving {
			w.node = &cluster.Node{Ready: true}
			w.node.UUID = m.UUID
			pool := &api.Pool{Name: m.Mark.Pool, Drain: api.DefaultDrain(), LocalData: api.LocalDataKeep}
			w.step = plan.Step{Step: api.Step{Node: name, UUID: m.UUID}, Work: plan.Leave, Settings: pool}
		}
	}
	return w
}

func (w *world) machine() *cluster.Machine {
	return &w.machines[slices.IndexFunc(w.machines, func(m cluster.Machine) bool { return m.Name == w.step.Node })]
}

func (w *world) write(name string) error {
	w.writes = append(w.writes, name)
	if hook := w.hooks[name]; hook != nil {
		return hook()
	}
	return nil
}

// lifecycle starts from the world as it is now, as a plan does.
func (w *world) lifecycle() *Lifecycle {
	observed := &cluster.Observed{Talos: map[string]cluster.Talos{}}
	if !w.silent {
		observed.Talos[w.step.Node] = cluster.Talos{}
	}
	l := &Lifecycle{
		Provider: providerPort{w: w}, Talos: talosPort{w: w}, Observed: observed, Fleet: NewFleet(w.machines), ReadyTimeout: time.Minute,
		Kube:     func(context.Context) (ports.Kubernetes, error) { return kubePort{w: w}, nil },
		Progress: func(string, string) {}, Warn: func(string) {},
		Guard: func(context.Context) error {
			if w.lockLost {
				return cluster.ErrLockLost
			}
			return nil
		},
	}
	if w.balanced {
		l.Provider = balancerPort{providerPort{w: w}}
	}
	l.Bootstrapped.Store(true)
	return l
}

type providerPort struct {
	provider.Provider
	w *world
}

func (p providerPort) Observe(context.Context, []cluster.Ref) (cluster.Inventory, error) {
	return cluster.Inventory{Machines: p.w.machines}, nil
}

func (p providerPort) Stop(context.Context, cluster.Ref) error     { return p.powerOff("shut down") }
func (p providerPort) CutPower(context.Context, cluster.Ref) error { return p.powerOff("cut power") }
func (p providerPort) Delete(context.Context, cluster.Ref) error   { return p.w.write("delete machine") }

func (p providerPort) powerOff(how string) error {
	p.w.machine().Power = cluster.Stopped
	return p.w.write(how)
}

type balancerPort struct{ providerPort }

func (p balancerPort) Register(context.Context, cluster.Machine) error { return p.w.write("register") }

func (p balancerPort) Deregister(context.Context, cluster.Machine, func(string)) error {
	return p.w.write("deregister")
}

type kubePort struct {
	ports.Kubernetes
	w *world
}

func (k kubePort) Node(context.Context, string) (*cluster.Node, error)    { return k.w.node, nil }
func (k kubePort) LocalVolumes(context.Context, string) ([]string, error) { return k.w.volumes, nil }
func (k kubePort) Cordon(context.Context, cluster.Ref) error              { return k.w.write("cordon") }
func (k kubePort) Uncordon(context.Context, cluster.Ref) error            { return k.w.write("uncordon") }
func (k kubePort) Release(context.Context, cluster.Ref) error             { return k.w.write("release") }

func (k kubePort) Drain(context.Context, string, time.Duration, func(string)) error {
	return k.w.write("drain")
}

func (k kubePort) DeleteNode(context.Context, cluster.Ref) error {
	k.w.node = nil
	return k.w.write("delete Node")
}

func (kubePort) Checker(context.Context, api.WaitFor) (func(context.Context) error, error) {
	return func(context.Context) error { return errors.New("the storage is degraded") }, nil
}

type talosPort struct {
	ports.Talos
	w *world
}

func (t talosPort) Etcd(context.Context, []cluster.Machine) cluster.Etcd { return t.w.etcd }
func (t talosPort) Node(cluster.Machine) ports.TalosNode                 { return talosNodePort{w: t.w} }

type talosNodePort struct {
	ports.TalosNode
	w *world
}

func (talosNodePort) Diagnose(context.Context) []string { return nil }
func (n talosNodePort) LeaveEtcd(context.Context) error { return n.dropMember("leave etcd") }

func (n talosNodePort) RemoveMember(context.Context, uint64) error {
	return n.dropMember("remove member")
}

func (n talosNodePort) dropMember(how string) error {
	n.w.etcd = n.w.etcd.Without(n.w.step.Node)
	return n.w.write(how)
}

func blocked() error { return &kube.BlockedError{Timeout: time.Minute, Blockers: "budget shop/db"} }

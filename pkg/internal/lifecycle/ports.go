package lifecycle

import (
	"context"
	"io"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Kubernetes is what the steps ask of the cluster's API. A [kube.Client] is one.
type Kubernetes interface {
	Nodes
	Drainer
	Objects
	// Kubectl returns a command line for a hint.
	Kubectl(arguments string) string
}

// Nodes reads and changes Nodes.
type Nodes interface {
	Observe(ctx context.Context) (cluster.Kubernetes, error)
	Node(ctx context.Context, name string) (*cluster.Node, error)
	AwaitNode(ctx context.Context, m cluster.Ref, unmet func(cluster.Node) string) error
	Heartbeat(ctx context.Context, node string) (time.Time, error)
	MirrorPods(ctx context.Context) (map[string]cluster.MirrorPod, error)
	SetMetadata(ctx context.Context, m cluster.Ref, want cluster.Metadata) error
	RemoveTaint(ctx context.Context, m cluster.Ref, taint api.Taint) error
	DeleteNode(ctx context.Context, m cluster.Ref) error
}

// A Drainer empties nodes, and tells what would be lost with them.
type Drainer interface {
	Checker(ctx context.Context, wait api.WaitFor) (func(context.Context) error, error)
	LocalVolumes(ctx context.Context, node string) ([]string, error)
	Cordon(ctx context.Context, m cluster.Ref) error
	Uncordon(ctx context.Context, m cluster.Ref) error
	Drain(ctx context.Context, node string, timeout time.Duration, progress func(string)) error
	Release(ctx context.Context, m cluster.Ref) error
}

// Objects applies manifests and add-ons.
type Objects interface {
	CreateManifests(ctx context.Context, objects []map[string]any) error
	ApplyManifests(ctx context.Context, objects []map[string]any) (workloads []kube.Workload, kept []string, err error)
	AdvanceRollout(ctx context.Context, w kube.Workload) (kube.Rollout, error)
	RemoveCoreDNS(ctx context.Context, manifests cluster.Manifests) (kept string, err error)
	ApplyAddon(ctx context.Context, addon cluster.Addon) error
	RemoveAddon(ctx context.Context, name string) error
}

// Talos reaches the machines' Talos APIs.
type Talos interface {
	Etcd(ctx context.Context, controlPlanes []cluster.Machine) cluster.Etcd
	Node(m cluster.Machine) TalosNode
}

// A TalosNode is one machine's Talos API. A [talos.Node] is one.
type TalosNode interface {
	EtcdNode

	Observe(ctx context.Context) (cluster.Talos, error)
	UUID(ctx context.Context) (string, error)
	BootID(ctx context.Context) (string, error)
	ConfigFailures(ctx context.Context) ([]talos.Failure, error)
	Diagnose(ctx context.Context) []string
	Manifests(ctx context.Context) (cluster.Manifests, error)

	NeedsReboot(ctx context.Context, machineConfig []byte) (bool, error)
	Apply(ctx context.Context, machineConfig []byte) error
	Stage(ctx context.Context, machineConfig []byte) error
	Pull(ctx context.Context, images []talos.Image) error
	ReachFactory(ctx context.Context, image cluster.Image, running cluster.Talos) error
	Upgrade(ctx context.Context, installer string, options talos.UpgradeOptions) error
	Reboot(ctx context.Context) error
	RestartKubelet(ctx context.Context) error
}

// An EtcdNode is the part of a control plane's Talos API that concerns etcd.
type EtcdNode interface {
	RunsEtcd(ctx context.Context) (bool, error)
	Bootstrap(ctx context.Context, restore bool) error
	UploadSnapshot(ctx context.Context, snapshot io.Reader) error
	LeaveEtcd(ctx context.Context) error
	RemoveMember(ctx context.Context, id uint64) error
}

// TalosClient makes a [talos.Client] a Talos.
type TalosClient struct{ *talos.Client }

// Node implements Talos.
func (c TalosClient) Node(m cluster.Machine) TalosNode { return c.Client.Node(m) }

package ports

import (
	"context"
	"time"

	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
)

// Kubeconfig finds and saves ways into a cluster, as a [kube.Kubeconfig] does.
type Kubeconfig interface {
	// Connect returns no error for a cluster that does not answer: its state is then unknown.
	Connect(ctx context.Context, target kube.Target) (Connection, cluster.Kubernetes, error)
	// Mint returns a way to one server with fresh credentials, and does not ask whether it is up.
	Mint(ctx context.Context, target kube.Target, server string) (Connection, error)
	Merge(target kube.Target, dir string, ttl time.Duration) (name string, minted bool, err error)
	Forget(target kube.Target) error
}

// A Connection is the way to a cluster that is proven to be ours. Its other fields are those of a [kube.Client].
type Connection struct {
	// Kubernetes is nil while there is no server to talk to.
	Kubernetes
	Context, Server, Note string
	Own                   bool
}

// Kubernetes is what a run asks of the cluster's API. A [kube.Client] is one.
type Kubernetes interface {
	Nodes
	Drainer
	Objects
	Rotator
	Inspector
	Coordinator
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
	CreateObject(ctx context.Context, object cluster.Object) error
	UpdateSecrets(ctx context.Context, object cluster.Object) error
	ApplyManifests(ctx context.Context, objects []map[string]any) (workloads []kube.Workload, kept []string, err error)
	AdvanceRollout(ctx context.Context, w kube.Workload) (kube.Rollout, error)
	RemoveCoreDNS(ctx context.Context, manifests cluster.Manifests) (kept string, err error)
	ApplyAddon(ctx context.Context, addon cluster.Addon) error
	RemoveAddon(ctx context.Context, name string) error
}

// A Rotator does what a rotation of the identity needs of Kubernetes.
type Rotator interface {
	PublishCAs(ctx context.Context, certificates []byte) error
	Retire(ctx context.Context, retired cluster.Retired) (restarted []kube.Workload, err error)
}

// An Inspector tells what a plan would run into.
type Inspector interface {
	Addons(ctx context.Context) cluster.Addons
	CheckAddon(ctx context.Context, addon cluster.Addon) error
	ChangedSecrets(ctx context.Context, objects []cluster.Object) ([][]string, error)
	InUse(ctx context.Context, resources []string) ([]string, error)
	Obstacles(ctx context.Context, nodes []string) (map[string]cluster.Obstacles, error)
	Workloads(ctx context.Context) (rehearsal.Workloads, error)
}

// A Coordinator holds the Lease and the Events of watch.
type Coordinator interface {
	Leases(namespace string) coordinationv1.LeaseInterface
	Events(namespace string) corev1client.EventInterface
}

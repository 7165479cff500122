package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// A StaticPod is one part of a Kubernetes control plane, as its node's Talos has it.
type StaticPod struct {
	// Revision holds the annotations that the pod has once it runs with the node's present config.
	Revision map[string]string
	// Containers are the ids of its containers that run.
	Containers []string
	// Unready is what Talos last heard from the kubelet, which it asks every 15 s.
	Unready bool
}

// A MirrorPod is what Kubernetes says of a static pod. It outlasts a reboot, and keeps its status until the kubelet reports.
type MirrorPod struct {
	Annotations map[string]string
	Container   string
	Ready       bool
	// Waiting is the kubelet's reason why the container does not run, such as CrashLoopBackOff.
	Waiting string
}

// StaticPodProblem names a static pod that is not Ready, in this boot and at the config's revision, or returns "".
// With nil mirrors, it goes by Talos alone.
func StaticPodProblem(node string, pods map[string]StaticPod, mirrors map[string]MirrorPod) string {
	for _, name := range slices.Sorted(maps.Keys(pods)) {
		pod := pods[name]
		mirror, mirrored := mirrors[name+"-"+node]
		switch {
		case len(pod.Containers) == 0 && mirror.Waiting != "":
			return name + " does not run (" + mirror.Waiting + ")"
		case len(pod.Containers) == 0:
			return name + " does not run"
		case mirrors == nil && pod.Unready:
			return name + " is not ready"
		case mirrors == nil:
		case !mirrored, !slices.Contains(pod.Containers, mirror.Container):
			return name + " has not been reported since it started"
		case !hasAll(mirror.Annotations, pod.Revision):
			return name + " has not taken up its config"
		case !mirror.Ready:
			return name + " is not ready"
		}
	}
	return ""
}

func hasAll(have, want map[string]string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return true
}

// Malfunction says what is wrong on a machine whose Talos answers, or returns "". Its Node may be Ready all the same.
func (o *Observed) Malfunction(name string) string {
	running := o.Talos[name]
	return cmp.Or(running.Problem, StaticPodProblem(name, running.StaticPods, o.Kubernetes.MirrorPods))
}

// Unhealthy says what is wrong with a machine, or "" if it is in service and runs what its config says.
func (o *Observed) Unhealthy(m *Machine) string {
	return cmp.Or(o.Malfunction(m.Name), o.OutOfService(m))
}

// OutOfService says why a machine carries no load, or "" if it does.
func (o *Observed) OutOfService(m *Machine) string {
	node, registered := o.Kubernetes.Nodes[m.Name]
	switch {
	case m.SitsOut():
		return "its host " + m.Host + " is in maintenance"
	case m.Power == PowerUnknown:
		return m.Problem
	case m.Power == Stopped:
		return "it is powered off"
	case o.Silent[m.Name] != "":
		return "its Talos API does not answer: " + o.Silent[m.Name]
	case !o.Kubernetes.Known:
		return "Kubernetes does not answer"
	case !registered || node.UUID != m.UUID:
		return "it has no Node"
	case node.Deletion() != "":
		return node.Deletion()
	case !o.Kubernetes.IsUp(node):
		return "its Node is not Ready"
	case m.Mark.Pool == api.ControlPlanePool && !o.Etcd.IsHealthyVoter(m.Name):
		return "it is no healthy member of etcd"
	}
	return ""
}

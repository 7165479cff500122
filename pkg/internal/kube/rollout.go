package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
)

const (
	daemonSet  = "DaemonSet"
	deployment = "Deployment"

	revisionAnnotation = "deployment.kubernetes.io/revision"
	generationLabel    = "pod-template-generation"
)

var errUnobserved = errors.New("kube-controller-manager has not taken up the change")

// A Workload is a DaemonSet or a Deployment.
type Workload struct{ Kind, Namespace, Name string }

func (w Workload) String() string { return fmt.Sprintf("%s %s/%s", w.Kind, w.Namespace, w.Name) }

// A Rollout is how far a workload's pods follow its template.
type Rollout struct {
	// Ready counts the pods that do, and are ready.
	Ready int
	// Unmet is what keeps the rollout from being done, or nil.
	Unmet error
	// Waiting says why a pod cannot run for a reason that no template is to blame for, or is empty.
	Waiting string

	// next is the pod to delete for the rollout to go on.
	next *corev1.Pod
}

// AdvanceRollout returns the state of a rollout on the Nodes that are Ready. A Node that is not uses up what a
// DaemonSet may have unavailable and so halts it, in which case this replaces the next pod.
func (c *Client) AdvanceRollout(ctx context.Context, w Workload) (Rollout, error) {
	if w.Kind == deployment {
		return deploymentRollout(ctx, c.api, w)
	}
	rollout, err := daemonSetRollout(ctx, c.api, w)
	if pod := rollout.next; err == nil && pod != nil {
		err = ignoreNotFound(c.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	}
	return rollout, err
}

func daemonSetRollout(ctx context.Context, client kubernetes.Interface, w Workload) (Rollout, error) {
	set, err := client.AppsV1().DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return Rollout{}, err
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return Rollout{Waiting: "its strategy is OnDelete, so its pods change only when you delete them"}, nil
	}
	if set.Status.ObservedGeneration < set.Generation {
		return Rollout{Unmet: errUnobserved}, nil
	}
	selected := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)}
	history, err := client.AppsV1().ControllerRevisions(w.Namespace).List(ctx, selected)
	if err != nil {
		return Rollout{}, err
	}
	var latest appsv1.ControllerRevision
	for _, revision := range history.Items {
		if metav1.IsControlledBy(&revision, set) && revision.Revision > latest.Revision {
			latest = revision
		}
	}
	pods, nodes, down, err := podsAndNodes(ctx, client, w.Namespace, selected)
	if err != nil {
		return Rollout{}, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, set) })
	// The status goes on counting a deleted Node for minutes.
	desired := min(int(set.Status.DesiredNumberScheduled), len(nodes))
	hash, generation := latest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], set.Annotations[appsv1.DeprecatedTemplateGeneration]
	return judgeDaemonSet(desired, hash, generation, pods, down), nil
}

func judgeDaemonSet(desired int, hash, generation string, pods []corev1.Pod, down sets.Set[string]) Rollout {
	var rollout Rollout
	var failing, suspect, leaving error
	var outdated []*corev1.Pod
	for i := range pods {
		pod := &pods[i]
		// As for the controller, either will do. A new Kubernetes may give the same template another hash.
		current := pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash || generation != "" && pod.Labels[generationLabel] == generation
		switch node := nodeOf(pod); {
		case down.Has(node):
			if current && pod.Status.StartTime != nil {
				// The change may be what took the Node down, so it must not be helped along.
				suspect = fmt.Errorf("%s is not Ready, and has the new pod %s", node, pod.Name)
			}
		case pod.DeletionTimestamp != nil, !current && !isReady(pod):
			leaving = fmt.Errorf("pod %s on %s has not been replaced", pod.Name, node)
		case !current:
			outdated = append(outdated, pod)
		case isReady(pod):
			rollout.Ready++
		default:
			failing = podProblem(pod)
		}
	}
	var missing error
	if have, want := rollout.Ready+len(outdated), desired-len(down); have < want {
		missing = fmt.Errorf("only %d of %d Nodes have its pod; its events say why", have, want)
	}
	rollout.Unmet = cmp.Or(failing, leaving, missing)
	if rollout.Unmet == nil && len(outdated) > 0 {
		rollout.Unmet = cmp.Or(suspect, fmt.Errorf("pod %s on %s has not been replaced", outdated[0].Name, nodeOf(outdated[0])))
		if len(down) > 0 && suspect == nil {
			rollout.next = outdated[0]
		}
	}
	return rollout
}

// nodeOf returns the Node of a DaemonSet's pod, which until it is scheduled is in its affinity.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func deploymentRollout(ctx context.Context, client kubernetes.Interface, w Workload) (Rollout, error) {
	d, err := client.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return Rollout{}, err
	}
	if d.Spec.Paused {
		return Rollout{Waiting: "it is paused, so its pods change only when you resume it"}, nil
	}
	selected := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)}
	replicaSets, err := client.AppsV1().ReplicaSets(w.Namespace).List(ctx, selected)
	if err != nil {
		return Rollout{}, err
	}
	owned := slices.DeleteFunc(replicaSets.Items, func(set appsv1.ReplicaSet) bool { return !metav1.IsControlledBy(&set, d) })
	i := slices.IndexFunc(owned, func(set appsv1.ReplicaSet) bool {
		return set.Annotations[revisionAnnotation] == d.Annotations[revisionAnnotation]
	})
	if d.Status.ObservedGeneration < d.Generation || i < 0 {
		return Rollout{Unmet: errUnobserved}, nil
	}
	pods, _, down, err := podsAndNodes(ctx, client, w.Namespace, selected)
	if err != nil {
		return Rollout{}, err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(owned, func(set appsv1.ReplicaSet) bool { return metav1.IsControlledBy(&pod, &set) })
	})
	return judgeDeployment(int(*d.Spec.Replicas), &owned[i], pods, down), nil
}

// judgeDeployment does not wait for a pod that no Node has room for, since no setting of Talos decides where it may run.
func judgeDeployment(replicas int, latest *appsv1.ReplicaSet, pods []corev1.Pod, down sets.Set[string]) Rollout {
	var rollout Rollout
	var failing, leaving, outdated, missing error
	for i := range pods {
		pod := &pods[i]
		current := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == latest.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		switch node := pod.Spec.NodeName; {
		case pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodSucceeded:
		case down.Has(node):
			if current && pod.DeletionTimestamp == nil {
				rollout.Waiting = fmt.Sprintf("pod %s is on %s, which is not Ready", pod.Name, node)
			}
		case pod.DeletionTimestamp != nil:
			leaving = fmt.Errorf("pod %s on %s is still terminating", pod.Name, node)
		case !current:
			outdated = fmt.Errorf("pod %s has not been replaced", pod.Name)
		case isReady(pod):
			rollout.Ready++
		case unschedulable(pod) != "":
			rollout.Waiting = podProblem(pod).Error()
		default:
			failing = podProblem(pod)
		}
	}
	if rollout.Ready < replicas {
		missing = fmt.Errorf("only %d of its %d pods are ready", rollout.Ready, replicas)
	}
	for _, condition := range latest.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && missing != nil {
			missing = fmt.Errorf("its pods cannot be created: %s", condition.Message)
		}
	}
	rollout.Unmet = cmp.Or(failing, leaving)
	if rollout.Waiting == "" {
		rollout.Unmet = cmp.Or(rollout.Unmet, missing, outdated)
	}
	return rollout
}

// podsAndNodes leaves out the pods of Nodes that are gone. Down are the Nodes that are not Ready.
func podsAndNodes(ctx context.Context, client kubernetes.Interface, namespace string, selected metav1.ListOptions) (_ []corev1.Pod, all, down sets.Set[string], _ error) {
	pods, err := client.CoreV1().Pods(namespace).List(ctx, selected)
	if err != nil {
		return nil, nil, nil, err
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, nil, err
	}
	all, down = sets.New[string](), sets.New[string]()
	for _, node := range nodes.Items {
		all.Insert(node.Name)
		if readiness(&node) != corev1.ConditionTrue {
			down.Insert(node.Name)
		}
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return nodeOf(&pod) != "" && !all.Has(nodeOf(&pod)) }), all, down, nil
}

// unschedulable returns the scheduler's reason for finding no Node, or "".
func unschedulable(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}

// podProblem says why a pod is not ready.
func podProblem(pod *corev1.Pod) error {
	if pod.Spec.NodeName == "" {
		return fmt.Errorf("pod %s is not scheduled: %s", pod.Name, cmp.Or(unschedulable(pod), "kube-scheduler has not taken it up"))
	}
	why := cmp.Or(pod.Status.Message, "it has not started")
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if container.Ready {
			continue
		}
		switch ended, waiting := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated), container.State.Waiting; {
		case ended != nil:
			why = fmt.Sprintf("container %s exited with code %d (%s)", container.Name, ended.ExitCode, ended.Reason)
		case waiting != nil:
			why = fmt.Sprintf("container %s waits (%s)", container.Name, cmp.Or(waiting.Message, waiting.Reason))
		default:
			why = fmt.Sprintf("container %s fails its readiness probe", container.Name)
		}
		break
	}
	return fmt.Errorf("pod %s on %s is not ready: %s", pod.Name, pod.Spec.NodeName, why)
}

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A BlockedError is a drain that ran out of time while the cluster answered.
type BlockedError struct {
	Timeout  time.Duration
	Blockers string
	// ByBudget means that a disruption budget is among the Blockers.
	ByBudget bool
}

// Remedy says what would let the drain go on.
func (e *BlockedError) Remedy() string {
	if e.ByBudget {
		return "add a replica or relax the budget"
	}
	return "clear that up, or raise the pool's drain.timeout"
}

func (e *BlockedError) Error() string {
	return fmt.Sprintf("timed out after %s: %s", e.Timeout, e.Blockers)
}

// A blocker keeps a node from being empty.
type blocker struct {
	text     string
	byBudget bool
	// lasting means that it may not pass by itself.
	lasting bool
}

// waitingFor names every lasting blocker as the timeout would, so that nobody has to wait for that.
// Of those that pass it names one, since they change all the time.
func waitingFor(blockers []blocker, timeout time.Duration) string {
	lasting := slices.DeleteFunc(slices.Clone(blockers), func(b blocker) bool { return !b.lasting })
	if len(lasting) == 0 {
		return "draining: " + blockers[0].text
	}
	blocked := blockedBy(lasting, timeout)
	return fmt.Sprintf("draining: %s; if that lasts, %s (the drain times out after %s)", blocked.Blockers, blocked.Remedy(), timeout)
}

func blockedBy(blockers []blocker, timeout time.Duration) *BlockedError {
	const shown = 3
	e := &BlockedError{Timeout: timeout}
	var texts []string
	for _, b := range blockers[:min(len(blockers), shown)] {
		texts = append(texts, b.text)
		e.ByBudget = e.ByBudget || b.byBudget
	}
	if more := len(blockers) - shown; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	e.Blockers = strings.Join(texts, "; ")
	return e
}

// outOfService tells Kubernetes that a node is off, so that it may detach its volumes.
var outOfService = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "kubectl-pools", Effect: corev1.TaintEffectNoExecute}

func isOurRelease(t corev1.Taint) bool {
	return t.MatchTaint(&outOfService) && t.Value == outOfService.Value
}

func drainer(ctx context.Context, client kubernetes.Interface) *drain.Helper {
	return &drain.Helper{
		Ctx: ctx, Client: client, Out: io.Discard, ErrOut: io.Discard,
		// The plan has warned of pods with no controller.
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, GracePeriodSeconds: -1,
	}
}

func podsOn(node string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()}
}

// Drain evicts the pods of a cordoned Node under their budgets, and waits until they and their volumes have left.
// It wakes on every change to the pods and budgets, and tells progress what it waits for.
func (c *Client) Drain(ctx context.Context, node string, timeout time.Duration, progress func(string)) error {
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := changes(watching, watchNode(c, node),
		func(ctx context.Context) (watch.Interface, error) {
			return c.api.CoreV1().Pods("").Watch(ctx, podsOn(node))
		},
		func(ctx context.Context) (watch.Interface, error) {
			return c.api.PolicyV1().PodDisruptionBudgets("").Watch(ctx, metav1.ListOptions{})
		},
		func(ctx context.Context) (watch.Interface, error) {
			return c.api.StorageV1().VolumeAttachments().Watch(ctx, metav1.ListOptions{})
		},
	)
	expired := time.After(timeout)
	original := map[types.UID]bool{}
	for {
		var blockers []blocker
		if err := retry(ctx, func() (err error) {
			blockers, err = drainOnce(ctx, c.api, node, original)
			return err
		}); err != nil || len(blockers) == 0 {
			return err
		}
		progress(waitingFor(blockers, timeout))
		select {
		case <-changed:
		case <-expired:
			return blockedBy(blockers, timeout)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// drainOnce evicts what it can, and returns what keeps the node from being empty, the lasting causes first.
// The first call fills original with the pods that are there.
func drainOnce(ctx context.Context, client kubernetes.Interface, name string, original map[types.UID]bool) ([]blocker, error) {
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	registered := err == nil
	if ignoreNotFound(err) != nil {
		return nil, err
	}
	// No kubelet is there to end a pod or release a volume.
	unreachable := registered && readiness(node) == corev1.ConditionUnknown

	helper := drainer(ctx, client)
	list, errs := helper.GetPodsForDeletion(name)
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if len(original) == 0 {
		for _, pod := range list.Pods() {
			original[pod.UID] = true
		}
	}
	var refused, ending []blocker
	held := map[types.UID]bool{}
	for _, pod := range list.Pods() {
		owner := metav1.GetControllerOf(&pod)
		if pod.DeletionTimestamp != nil {
			if !unreachable {
				ending = append(ending, describeEnding(&pod))
			}
			continue
		}
		// It came in spite of the cordon, and so would each one after it.
		if !original[pod.UID] && toleratesCordon(&pod) {
			continue
		}
		// The budget that has just held back its sibling would say the same.
		if owner != nil && held[owner.UID] && isReady(&pod) {
			continue
		}
		switch err := helper.EvictPod(pod, policyv1.SchemeGroupVersion); {
		case err == nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			ending = append(ending, describeEnding(&pod))
		case apierrors.IsNotFound(err):
		case apierrors.IsTooManyRequests(err), apierrors.IsInternalError(err), isWebhookDenial(err):
			refused = append(refused, explainRefusal(ctx, client, &pod, err))
			if owner != nil {
				held[owner.UID] = true
			}
		default:
			return nil, err
		}
	}
	if blockers := slices.Concat(refused, ending); len(blockers) > 0 || unreachable || !registered {
		return blockers, nil
	}
	return attachedVolumes(ctx, client, node)
}

func describeEnding(pod *corev1.Pod) blocker {
	text := fmt.Sprintf("pod %s/%s is still terminating", pod.Namespace, pod.Name)
	if len(pod.Finalizers) > 0 {
		text += " (finalizers: " + strings.Join(pod.Finalizers, ", ") + ")"
	}
	return blocker{text: text, lasting: len(pod.Finalizers) > 0}
}

// isWebhookDenial tells an operator that holds a pod back for now from a lack of rights.
func isWebhookDenial(err error) bool { return strings.Contains(err.Error(), "admission webhook") }

func toleratesCordon(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		everyKey := t.Key == "" && t.Operator == corev1.TolerationOpExists
		return (everyKey || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func explainRefusal(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, refusal error) blocker {
	cause, byBudget := apierrors.StatusCause(refusal, policyv1.DisruptionBudgetCause)
	if !byBudget {
		return blocker{text: fmt.Sprintf("pod %s/%s cannot be evicted: %v", pod.Namespace, pod.Name, refusal), lasting: true}
	}
	name := "a disruption budget"
	if budgets, err := client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		if i := slices.IndexFunc(budgets.Items, func(b policyv1.PodDisruptionBudget) bool { return covers(&b, pod) }); i >= 0 {
			name = "disruption budget " + pod.Namespace + "/" + budgets.Items[i].Name
		}
	}
	text := fmt.Sprintf("%s blocks eviction of %s/%s (%s)", name, pod.Namespace, pod.Name, cause.Message)
	if !isReady(pod) {
		text += "; the pod is not ready, and unhealthyPodEvictionPolicy: AlwaysAllow would let it go"
	}
	return blocker{text: text, byBudget: true, lasting: true}
}

// Release frees the pods and volumes of a machine that is confirmed to be off, for other nodes to take.
func (c *Client) Release(ctx context.Context, m cluster.Ref) error {
	if err := c.change(ctx, m, func(n *corev1.Node) { setTaint(n, outOfService) }); errors.Is(err, errStale) {
		return nil
	} else if err != nil {
		return ignoreNotFound(err)
	}
	return retry(ctx, func() error {
		helper := drainer(ctx, c.api)
		helper.GracePeriodSeconds = 0
		list, errs := helper.GetPodsForDeletion(m.Name)
		if len(errs) > 0 {
			return errors.Join(errs...)
		}
		for _, pod := range list.Pods() {
			if err := ignoreNotFound(helper.DeletePod(pod)); err != nil {
				return err
			}
		}
		return nil
	})
}

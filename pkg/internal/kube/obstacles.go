package kube

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Obstacles returns what stands in the way of taking each of the nodes out of service.
func (c *Client) Obstacles(ctx context.Context, nodes []string) (map[string]cluster.Obstacles, error) {
	budgets, err := c.api.PolicyV1().PodDisruptionBudgets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	volumes, err := c.api.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}

	var mu sync.Mutex
	all := map[string]cluster.Obstacles{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, node := range nodes {
		group.Go(func() error {
			pods, errs := drainer(ctx, c.api).GetPodsForDeletion(node)
			if len(errs) > 0 {
				return errs[0]
			}
			found := podObstacles(pods.Pods(), budgets.Items)
			var err error
			if found.LocalVolumes, err = localAmong(ctx, c.api, volumes.Items, node); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			all[node] = found
			return nil
		})
	}
	return all, group.Wait()
}

func podObstacles(pods []corev1.Pod, budgets []policyv1.PodDisruptionBudget) (found cluster.Obstacles) {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil
	})
	for _, pod := range pods {
		if metav1.GetControllerOf(&pod) == nil {
			found.BarePods = append(found.BarePods, pod.Namespace+"/"+pod.Name)
		}
	}
	for _, budget := range budgets {
		if budget.Status.DisruptionsAllowed == 0 && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return covers(&budget, &pod) }) {
			found.Budgets = append(found.Budgets, budget.Namespace+"/"+budget.Name)
		}
	}
	return found
}

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

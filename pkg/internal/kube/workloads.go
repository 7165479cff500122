package kube

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
)

// pageSize keeps each request of a long list within its deadline.
const pageSize = 1000

// IsDenied reports whether the API has refused a request for lack of rights.
func IsDenied(err error) bool { return apierrors.IsForbidden(err) }

// Workloads reads what a rehearsal needs. It goes without the DaemonSets and Namespaces if they are denied, since a drain needs neither list.
func (c *Client) Workloads(ctx context.Context) (w rehearsal.Workloads, _ error) {
	core := c.api.CoreV1()
	var daemonSets, namespaces error
	var group errgroup.Group
	group.Go(func() error {
		return inPages(ctx, "nodes", core.Nodes().List, "", func(l *corev1.NodeList) { w.Nodes = append(w.Nodes, l.Items...) })
	})
	group.Go(func() error {
		return inPages(ctx, "persistentvolumes", core.PersistentVolumes().List, "", func(l *corev1.PersistentVolumeList) { w.Volumes = append(w.Volumes, l.Items...) })
	})
	group.Go(func() error {
		return inPages(ctx, "poddisruptionbudgets", c.api.PolicyV1().PodDisruptionBudgets("").List, "", func(l *policyv1.PodDisruptionBudgetList) {
			w.Budgets = append(w.Budgets, l.Items...)
		})
	})
	group.Go(func() error {
		daemonSets = inPages(ctx, "daemonsets", c.api.AppsV1().DaemonSets("").List, "", func(l *appsv1.DaemonSetList) { w.DaemonSets = append(w.DaemonSets, l.Items...) })
		return unlessDenied(daemonSets)
	})
	group.Go(func() error {
		err := inPages(ctx, "pods", core.Pods("").List, "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed", func(l *corev1.PodList) {
			for i := range l.Items {
				// They are about half of a pod's size.
				l.Items[i].ManagedFields = nil
			}
			w.Pods = append(w.Pods, l.Items...)
		})
		if err != nil || !rehearsal.NeedsNamespaces(w.Pods) {
			return err
		}
		namespaces = inPages(ctx, "namespaces", core.Namespaces().List, "", func(l *corev1.NamespaceList) { w.Namespaces = append(w.Namespaces, l.Items...) })
		return unlessDenied(namespaces)
	})
	if err := group.Wait(); err != nil {
		return rehearsal.Workloads{}, err
	}
	if daemonSets != nil {
		w.Denied = append(w.Denied, "daemonsets")
	}
	if namespaces != nil {
		w.Denied = append(w.Denied, "namespaces")
	}
	return w, nil
}

func unlessDenied(err error) error {
	if IsDenied(err) {
		return nil
	}
	return err
}

func inPages[L metav1.ListInterface](ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (L, error), fields string, take func(L)) error {
	for options := (metav1.ListOptions{FieldSelector: fields, Limit: pageSize}); ; {
		page, err := list(ctx, options)
		if err != nil {
			return fmt.Errorf("list %s: %w", what, err)
		}
		take(page)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

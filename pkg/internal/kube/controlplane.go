package kube

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// MirrorPods returns the control planes' static pods by name.
func (c *Client) MirrorPods(ctx context.Context) (map[string]cluster.MirrorPod, error) {
	list, err := c.api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "tier=control-plane"})
	if err != nil {
		return nil, err
	}
	mirrors := map[string]cluster.MirrorPod{}
	for i := range list.Items {
		mirrors[list.Items[i].Name] = describeMirror(&list.Items[i])
	}
	return mirrors, nil
}

func describeMirror(pod *corev1.Pod) cluster.MirrorPod {
	mirror := cluster.MirrorPod{Annotations: pod.Annotations, Ready: isReady(pod)}
	for _, status := range pod.Status.ContainerStatuses {
		_, mirror.Container, _ = strings.Cut(status.ContainerID, "://")
		if status.State.Waiting != nil {
			mirror.Waiting = status.State.Waiting.Reason
		}
	}
	return mirror
}

package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// attachedVolumes describes the volumes that are yet to leave a drained node. Those of the pods that stay, such
// as a DaemonSet's, never will.
func attachedVolumes(ctx context.Context, client kubernetes.Interface, node *corev1.Node) ([]blocker, error) {
	attachments, err := client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var attached []string
	for _, attachment := range attachments.Items {
		if volume := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == node.Name && volume != nil {
			attached = append(attached, *volume)
		}
	}
	for _, volume := range node.Status.VolumesAttached {
		attached = append(attached, string(volume.Name))
	}
	if len(attached) == 0 {
		return nil, nil
	}

	staying, err := volumesOfPods(ctx, client, node.Name)
	var blockers []blocker
	for _, name := range attached {
		if !slices.Contains(staying, name) {
			blockers = append(blockers, blocker{text: fmt.Sprintf("volume %s is still attached", name)})
		}
	}
	return blockers, err
}

// volumesOfPods returns the volumes of a node's pods, by their own names and by those in a Node's status.
func volumesOfPods(ctx context.Context, client kubernetes.Interface, node string) ([]string, error) {
	pods, err := client.CoreV1().Pods("").List(ctx, podsOn(node))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pod := range pods.Items {
		for _, source := range pod.Spec.Volumes {
			claimName := pod.Name + "-" + source.Name
			if source.PersistentVolumeClaim != nil {
				claimName = source.PersistentVolumeClaim.ClaimName
			} else if source.Ephemeral == nil {
				continue
			}
			claim, err := client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, claimName, metav1.GetOptions{})
			if err != nil || claim.Spec.VolumeName == "" {
				continue
			}
			names = append(names, claim.Spec.VolumeName)
			volume, err := client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
			if err == nil && volume.Spec.CSI != nil {
				names = append(names, "kubernetes.io/csi/"+volume.Spec.CSI.Driver+"^"+volume.Spec.CSI.VolumeHandle)
			}
		}
	}
	return names, nil
}

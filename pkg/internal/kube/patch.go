package kube

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"
)

const fieldManager = "kubectl-pools"

// patchNode needs only the right to patch, as kubectl drain does, and keeps fields that are newer than the library.
// It fails with a conflict if the Node has changed since it was read.
func patchNode(ctx context.Context, client kubernetes.Interface, before, after *corev1.Node) error {
	before = before.DeepCopy()
	before.ResourceVersion = ""
	from, err := json.Marshal(before)
	if err != nil {
		return err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(from, to, corev1.Node{})
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Nodes().Patch(ctx, after.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

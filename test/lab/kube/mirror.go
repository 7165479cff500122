package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A StaticPod is a control-plane component as Talos hands it to the kubelet.
type StaticPod struct {
	Name, Image string
	// ConfigVersion is the version of the component's COSI config resource.
	ConfigVersion string
	// SecretsVersion is that of the rendered keys, and ConfigFileVersion that of the API server's policy files.
	SecretsVersion, ConfigFileVersion string
	Ready                             bool
	// Container is the id of its latest container, and Waiting the reason why that does not run.
	Container, Waiting string
}

// Hash changes whenever the kubelet makes the pod anew.
func (p StaticPod) Hash() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(p.Name+" "+p.Image+" "+p.ConfigVersion+" "+p.SecretsVersion+" "+p.ConfigFileVersion)))
}

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

func (h Host) staticPodOf(mirror *corev1.Pod) (StaticPod, bool) {
	for _, static := range h.StaticPods {
		if static.Hash() == mirror.Annotations[corev1.MirrorPodAnnotationKey] {
			return static, true
		}
	}
	return StaticPod{}, false
}

// report sets a mirror pod's container status.
func (p StaticPod) report(status *corev1.ContainerStatus) {
	if p.Container != "" {
		status.ContainerID = "containerd://" + p.Container
	}
	if p.Waiting != "" {
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: p.Waiting}}
	}
}

func (p StaticPod) isReportedIn(mirror *corev1.Pod) bool {
	for _, status := range mirror.Status.ContainerStatuses {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
		return strings.TrimPrefix(status.ContainerID, "containerd://") == p.Container && waiting.Reason == p.Waiting
	}
	return false
}

// createMirrors adds the missing mirror pods. An outdated one is deleted first, by syncPod.
func (s *session) createMirrors(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) error {
	for _, static := range s.host.StaticPods {
		name := static.Name + "-" + s.host.Name
		if node == nil || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name && isMirror(pod) }) {
			continue
		}
		_, err := s.core.Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: name,
				Labels: map[string]string{
					"tier": "control-plane", "k8s-app": static.Name, "component": static.Name,
					"app.kubernetes.io/name": static.Name, "app.kubernetes.io/version": strings.TrimPrefix(ImageVersion(static.Image), "v"),
					"app.kubernetes.io/component": "control-plane", "app.kubernetes.io/managed-by": "Talos",
				},
				Annotations: map[string]string{
					corev1.MirrorPodAnnotationKey: static.Hash(), "kubernetes.io/config.hash": static.Hash(), "kubernetes.io/config.source": "http",
					constants.AnnotationStaticPodConfigVersion:     static.ConfigVersion,
					constants.AnnotationStaticPodSecretsVersion:    static.SecretsVersion,
					constants.AnnotationStaticPodConfigFileVersion: static.ConfigFileVersion,
				},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{
				NodeName: node.Name, HostNetwork: true, PriorityClassName: "system-cluster-critical",
				Containers:  []corev1.Container{{Name: static.Name, Image: static.Image}},
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
			},
		}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

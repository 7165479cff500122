package kube

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// podsLike makes pods from "NODE REVISION STATE, ...".
func podsLike(text string) (pods []corev1.Pod) {
	for item := range strings.SplitSeq(text, ",") {
		words := strings.Fields(item)
		pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: words[0]}, Status: corev1.PodStatus{StartTime: new(metav1.Now())}}
		pod.Name = words[1] + "-" + words[0]
		pod.Labels = map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: words[1], appsv1.DefaultDeploymentUniqueLabelKey: words[1]}
		pod.Labels[generationLabel] = words[1]
		switch status := &pod.Status; words[2] {
		case "ready":
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case "terminating":
			pod.DeletionTimestamp = new(metav1.Now())
		case "unstarted":
			status.StartTime = nil
		case "unschedulable":
			pod.Spec.NodeName = ""
			status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "untolerated taint"}}
		case "pulling":
			status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: "no such image"}}}}
		case "crashing":
			status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2}}}}
		}
		pods = append(pods, pod)
	}
	return pods
}

func TestDaemonSetRollout(t *testing.T) {
	for _, tt := range []struct{ name, pods, down, unmet, next string }{
		{name: "done", pods: "a new ready, b new ready, c new ready"},
		{name: "only the hash has changed", pods: "a same ready, b same ready, c same ready"},
		{name: "the controller goes on by itself", pods: "a new ready, b old ready, c old ready", unmet: "old-b on b has not been replaced"},
		{name: "between two pods", pods: "a new ready, b new ready", unmet: "2 of 3"},
		{name: "bad image", pods: "a new pulling, b old ready, c old ready", unmet: "new-a on a is not ready: container c waits (no such image)"},
		{name: "no pod network", pods: "a old ready, b old ready, c old ready", down: "a b c"},
		{name: "a dead node is not waited for", pods: "a new ready, b new ready, c old terminating", down: "c"},
		{name: "a dead node halts the controller", pods: "a new ready, b old ready, c old terminating", down: "c", unmet: "old-b", next: "old-b"},
		{name: "also with a pod that never started", pods: "a old ready, b old ready, c new unstarted", down: "c", unmet: "old-a", next: "old-a"},
		{name: "one at a time", pods: "a old terminating, b old ready, c old terminating", down: "c", unmet: "old-a"},
		{name: "nor while one is missing", pods: "b old ready, c old terminating", down: "c", unmet: "1 of 2"},
		{name: "a bad change is not spread", pods: "a new crashing, b old ready, c old terminating", down: "c", unmet: "exited with code 2"},
		{name: "nor one that took a node down", pods: "a old ready, b old ready, c new ready", down: "c", unmet: "c is not Ready, and has the new pod"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := judgeDaemonSet(3, "new", "same", podsLike(tt.pods), sets.New(strings.Fields(tt.down)...))
			expectUnmet(t, got, tt.unmet)
			if (got.next != nil) != (tt.next != "") || got.next != nil && got.next.Name != tt.next {
				t.Errorf("it deletes %v, want %q", got.next, tt.next)
			}
		})
	}
}

func TestDeploymentRollout(t *testing.T) {
	latest := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "new"}}}
	for _, tt := range []struct{ name, pods, down, unmet, waiting string }{
		{name: "done", pods: "a new ready, b new ready"},
		{name: "not begun", pods: "a old ready, b old ready", unmet: "0 of its 2"},
		{name: "an old pod is left", pods: "a new ready, b new ready, a old ready", unmet: "old-a"},
		{name: "bad image", pods: "a new pulling, b new unschedulable, a old ready", unmet: "no such image", waiting: "taint"},
		{name: "no pod network", pods: "a new unschedulable, b new unschedulable", down: "a b", waiting: "untolerated taint"},
		{name: "room is being made", pods: "a new unschedulable, a old terminating", unmet: "terminating", waiting: "taint"},
		{name: "an old pod on a dead node", pods: "a new ready, a new ready, b old terminating", down: "b"},
		{name: "a new pod on a dead node", pods: "a new ready, b new unstarted", down: "b", waiting: "b, which is not Ready"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			got := judgeDeployment(2, latest, podsLike(tt.pods), sets.New(strings.Fields(tt.down)...))
			expectUnmet(t, got, tt.unmet)
			if (got.Waiting == "") != (tt.waiting == "") || !strings.Contains(got.Waiting, tt.waiting) {
				t.Errorf("it waits for %q, want %q", got.Waiting, tt.waiting)
			}
		})
	}
}

func expectUnmet(t *testing.T, got Rollout, want string) {
	t.Helper()
	if (got.Unmet == nil) != (want == "") || !strings.Contains(fmt.Sprint(got.Unmet), want) {
		t.Errorf("unmet is %v, want %q", got.Unmet, want)
	}
}

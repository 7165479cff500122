package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// NodeEvents returns the last events of a Node, the oldest first. It goes by the name, as the kubelet does.
func NodeEvents(ctx context.Context, client corev1client.EventInterface, node string, limit int) ([]api.NodeEvent, error) {
	list, err := client.List(ctx, metav1.ListOptions{FieldSelector: fields.Set{"involvedObject.kind": "Node", "involvedObject.name": node}.String()})
	if err != nil {
		return []api.NodeEvent{}, err
	}
	return lastEvents(list.Items, limit), nil
}

func lastEvents(items []corev1.Event, limit int) []api.NodeEvent {
	events := []api.NodeEvent{}
	for _, e := range items {
		// The two APIs for events fill in different fields.
		times, count := []time.Time{e.LastTimestamp.Time, e.EventTime.Time, e.FirstTimestamp.Time}, e.Count
		if e.Series != nil {
			times, count = append(times, e.Series.LastObservedTime.Time), e.Series.Count
		}
		last := slices.MaxFunc(times, time.Time.Compare)
		if last.IsZero() {
			last = e.CreationTimestamp.Time
		}
		events = append(events, api.NodeEvent{Time: last.UTC(), Type: e.Type, Reason: e.Reason, Message: e.Message, Count: int(max(count, 1))})
	}
	slices.SortStableFunc(events, func(a, b api.NodeEvent) int { return a.Time.Compare(b.Time) })
	return events[max(0, len(events)-limit):]
}

package kube

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestEventsGoByWhenTheyLastHappened(t *testing.T) {
	at := func(hour int) time.Time { return time.Date(2026, 3, 1, hour, 0, 0, 0, time.UTC) }
	got := lastEvents([]corev1.Event{
		{Reason: "series", EventTime: metav1.NewMicroTime(at(1)), Series: &corev1.EventSeries{Count: 7, LastObservedTime: metav1.NewMicroTime(at(9))}},
		{Reason: "repeated", FirstTimestamp: metav1.NewTime(at(1)), LastTimestamp: metav1.NewTime(at(5)), Count: 2},
		{Reason: "old", EventTime: metav1.NewMicroTime(at(2))},
		{Reason: "bare", ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(at(3))}},
	}, 3)
	want := []api.NodeEvent{{Reason: "bare", Time: at(3), Count: 1}, {Reason: "repeated", Time: at(5), Count: 2}, {Reason: "series", Time: at(9), Count: 7}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

package enginetest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	coordination "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// leases holds watch's one Lease. Calls that leader election does not make panic.
type leases struct {
	coordinationv1.LeaseInterface
	kubernetes
}

func (k kubernetes) Leases(string) coordinationv1.LeaseInterface { return leases{kubernetes: k} }

func (l leases) Get(ctx context.Context, name string, _ metav1.GetOptions) (found *coordination.Lease, err error) {
	err = l.once(ctx, "get the Lease", func() { found = l.lease.DeepCopy() })
	if err == nil && found == nil {
		return nil, apierrors.NewNotFound(coordination.Resource("leases"), name)
	}
	return found, err
}

func (l leases) Create(ctx context.Context, lease *coordination.Lease, _ metav1.CreateOptions) (*coordination.Lease, error) {
	return l.Update(ctx, lease, metav1.UpdateOptions{})
}

func (l leases) Update(ctx context.Context, lease *coordination.Lease, _ metav1.UpdateOptions) (saved *coordination.Lease, err error) {
	err = l.once(ctx, "put the Lease", func() {
		if l.lease == nil || l.lease.ResourceVersion == lease.ResourceVersion {
			l.made++
			l.lease = lease.DeepCopy()
			l.lease.ResourceVersion = fmt.Sprint(l.made)
			saved = l.lease.DeepCopy()
		}
	})
	if err == nil && saved == nil {
		return nil, apierrors.NewConflict(coordination.Resource("leases"), lease.Name, errors.New("it has changed"))
	}
	return saved, err
}

type events struct {
	corev1client.EventInterface
	kubernetes
}

func (k kubernetes) Events(string) corev1client.EventInterface { return events{kubernetes: k} }

func (e events) Create(ctx context.Context, event *corev1.Event, _ metav1.CreateOptions) (*corev1.Event, error) {
	return event, e.once(ctx, "create an Event", func() { e.events = append(e.events, event.Reason+": "+event.Message) })
}

// List returns none, since the world keeps only their texts.
func (e events) List(ctx context.Context, _ metav1.ListOptions) (*corev1.EventList, error) {
	return &corev1.EventList{}, e.once(ctx, "list the Events", func() {})
}

// Happened returns the reasons and messages of the Kubernetes Events.
func (w *World) Happened() string { return strings.Join(w.events, "\n") }

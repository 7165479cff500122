package status

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
)

const (
	detailsTimeout = 8 * time.Second
	shownEvents    = 10
)

// Details asks Talos and Kubernetes about a node. What one of them cannot say does not hide the other's answer.
func (r *Report) Details(ctx context.Context, node string) *api.NodeDetails {
	ctx, cancel := context.WithTimeout(ctx, detailsTimeout)
	defer cancel()
	details, mask := &api.NodeDetails{}, r.directory.Report.Mask
	var group sync.WaitGroup
	group.Go(func() {
		var err error
		if details.Talos, err = r.talosDetails(ctx, node); err != nil {
			details.TalosProblem = mask(err.Error())
		}
	})
	var err error
	if details.Events, err = r.events(ctx, node); err != nil {
		details.EventsProblem = mask(err.Error())
	}
	group.Wait()
	return details
}

func (r *Report) talosDetails(ctx context.Context, node string) (*api.TalosDetails, error) {
	v, mask := r.view, r.directory.Report.Mask
	m := v.Machine(node)
	running, answers := v.Talos[node]
	switch {
	case m == nil:
		return nil, errors.New("it has no machine")
	case m.Power == cluster.Stopped:
		return nil, errors.New("it is powered off")
	case !answers:
		return nil, errors.New(cmp.Or(v.Silent[node], m.Problem, "its Talos API does not answer"))
	}
	t, err := v.TalosAPI.Node(*m).Details(ctx)
	if err != nil {
		return nil, err
	}
	for i := range t.Unmet {
		t.Unmet[i] = mask(t.Unmet[i])
	}
	for i, service := range t.FailingServices {
		t.FailingServices[i].Message = mask(service.Message)
	}
	versions := []api.ComponentVersion{{Name: "Talos", Version: string(running.Version)}, {Name: "kubelet", Version: string(running.Kubernetes.Kubelet)}}
	if m.Mark.Pool == api.ControlPlanePool {
		versions = append(versions, api.ComponentVersion{Name: "kube-apiserver", Version: string(running.Kubernetes.APIServer)})
	}
	t.Versions = slices.Concat(versions, t.Versions)
	return &t, nil
}

func (r *Report) events(ctx context.Context, node string) ([]api.NodeEvent, error) {
	if !r.view.Kubernetes.Known {
		return []api.NodeEvent{}, errors.New("Kubernetes does not answer") //nolint:staticcheck // it is a name
	}
	events, err := kube.NodeEvents(ctx, r.view.Kube.Events(""), node, shownEvents)
	for i, event := range events {
		events[i].Message = r.directory.Report.Mask(event.Message)
	}
	return events, err
}

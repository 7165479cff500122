package enginetest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// rendered keeps Talos's answers across histories, since they would take most of the time.
var rendered sync.Map

type renderer struct {
	*talos.Renderer
	// shared stands for all that a config depends on outside its pool.
	shared string
}

func newRenderer(r *talos.Renderer) ports.Renderer {
	c := *r.Cluster
	c.Workers, c.ControlPlane = nil, nil
	return renderer{r, fmt.Sprint(string(must(json.Marshal(c))), r.Identity.KeysDigest(), r.Platform.CloudController, r.Platform.KeepsUserData, r.Cluster.ControlPlane.Schedulable)}
}

func cached[T any](r renderer, call string, node cluster.Resolved, versions cluster.Components, endpoint string, render func(cluster.Resolved, cluster.Components, string) (T, error)) (T, error) {
	pool := *node.Pool
	pool.Count = 0
	key := sha256.Sum256(fmt.Append(must(json.Marshal(pool)), r.shared, call, pool.Name, node.Name, node.Mark.Contract, node.Image, node.Phase, versions, endpoint))
	if known, is := rendered.Load(key); is {
		return known.(T), nil
	}
	result, err := render(node, versions, endpoint)
	if err == nil {
		rendered.Store(key, result)
	}
	return result, err
}

func (r renderer) Render(node cluster.Resolved, versions cluster.Components, endpoint string) ([]byte, error) {
	return cached(r, "config", node, versions, endpoint, r.Renderer.Render)
}

func (r renderer) Warnings(node cluster.Resolved, versions cluster.Components, endpoint string) ([]string, error) {
	return cached(r, "warnings", node, versions, endpoint, r.Renderer.Warnings)
}

func (r renderer) Throwaway(node cluster.Resolved, machineConfig []byte) ([]byte, error) {
	return cached(r, "throwaway", node, cluster.Components{}, talos.Hash(machineConfig), func(cluster.Resolved, cluster.Components, string) ([]byte, error) {
		return r.Renderer.Throwaway(node, machineConfig)
	})
}

func (r renderer) WithKeys(machineConfig []byte, phase cluster.Phase) ([]byte, error) {
	node := cluster.Resolved{Spec: cluster.Spec{Pool: &api.Pool{}, Phase: phase}}
	return cached(r, "keys", node, cluster.Components{}, talos.Hash(machineConfig), func(cluster.Resolved, cluster.Components, string) ([]byte, error) {
		return r.Renderer.WithKeys(machineConfig, phase)
	})
}

// Package access finds the addresses and mints the credentials for kubeconfig, talosconfig and talosctl.
package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

var (
	errNoControlPlane = hint.With(errors.New("the snapshot has no control plane to connect to"), "run kubectl pools apply first")
	errNoAddress      = hint.With(errors.New("no control plane has an address yet"), "run kubectl pools apply first; while that runs, kubectl pools get nodes shows the addresses")
)

// KubernetesTarget returns the cluster as the snapshot has it, so that credentials can be had while the provider is down.
func KubernetesTarget(d load.Directory) (kube.Target, error) {
	target := d.Target(cluster.MachinesOf(d.Snapshot), d.Snapshot.PublicAPI)
	if len(target.Servers) == 0 {
		return target, errNoControlPlane
	}
	return target, nil
}

// FindKubernetes is KubernetesTarget, but asks the provider while the snapshot has no control plane.
func FindKubernetes(ctx context.Context, d load.Directory) (kube.Target, error) {
	if target, err := KubernetesTarget(d); err == nil {
		return target, nil
	}
	inventory, err := observe.Inventory(ctx, d)
	if err != nil {
		return kube.Target{}, err
	}
	controlPlanes := cluster.ControlPlanes(inventory.Machines)
	if len(cluster.Addresses(controlPlanes)) == 0 {
		return kube.Target{}, errNoAddress
	}
	return d.Target(inventory.Machines, inventory.PublicAPI), nil
}

// Talosconfig mints a talosconfig for the machines as they are now, or while the provider is down, as the snapshot
// has them. The virtual address is never an endpoint, since it is gone just when it is needed.
func Talosconfig(ctx context.Context, d load.Directory, ttl time.Duration) (*clientconfig.Config, error) {
	machines, err := addressable(ctx, d)
	if err != nil {
		return nil, err
	}
	// The file outlasts a machine's being off, but its default node should answer.
	stopped := slices.DeleteFunc(slices.Clone(machines), func(m cluster.Machine) bool { return m.Power != cluster.Stopped })
	return talosconfig(d, slices.Concat(notStopped(machines), stopped), ttl)
}

// TalosAccess returns a talosconfig for the machines that run, and a function that turns the name of a pool or a
// node into addresses. It leaves addresses and domain names as they are.
func TalosAccess(ctx context.Context, d load.Directory, ttl time.Duration) (config []byte, resolve func(string) ([]string, error), err error) {
	machines, err := addressable(ctx, d)
	if err != nil {
		return nil, nil, err
	}
	minted, err := talosconfig(d, notStopped(machines), ttl)
	if errors.Is(err, errNoAddress) && len(notStopped(machines)) < len(machines) {
		return nil, nil, hint.With(errors.New("no machine runs for talosctl to connect to"), "kubectl pools status shows why")
	} else if err != nil {
		return nil, nil, err
	}
	config, err = minted.Bytes()
	return config, func(name string) ([]string, error) { return addressesOf(d, name, machines) }, err
}

func notStopped(machines []cluster.Machine) []cluster.Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m cluster.Machine) bool { return m.Power == cluster.Stopped })
}

// addressable returns the cluster's machines by name, and then the listed ones that do not show its mark. One of
// those that is being installed, or fails to come up, is just what someone may want to look at.
func addressable(ctx context.Context, d load.Directory) ([]cluster.Machine, error) {
	inventory, err := observe.Inventory(ctx, d)
	if err != nil {
		return nil, err
	}
	machines := inventory.Machines
	slices.SortFunc(machines, func(a, b cluster.Machine) int { return cmp.Compare(a.Name, b.Name) })
	for _, pool := range d.Cluster.Pools() {
		for _, listed := range pool.Machines {
			if !slices.ContainsFunc(machines, func(m cluster.Machine) bool { return m.Name == listed.NodeName() }) {
				machines = append(machines, cluster.Machine{
					Ref: cluster.Ref{Name: listed.NodeName()}, Mark: cluster.Mark{Pool: pool.Name}, Address: listed.Address, Power: cluster.PowerUnknown,
				})
			}
		}
	}
	return machines, nil
}

func addressesOf(d load.Directory, name string, machines []cluster.Machine) (addresses []string, _ error) {
	if name == api.ControlPlanePool && d.Cluster.ControlPlane.External {
		return d.Cluster.ControlPlane.Endpoints, nil
	}
	known := plan.PoolNames(d.Cluster)
	for _, m := range machines {
		known = append(known, m.Name)
		if m.Name != name && m.Mark.Pool != name {
			continue
		}
		if !m.Address.IsValid() {
			return nil, hint.With(fmt.Errorf("the address of %s is not known", m.Name), "kubectl pools describe %s shows its state", m.Name)
		}
		addresses = append(addresses, m.Address.String())
	}
	switch {
	case len(addresses) > 0:
		return addresses, nil
	case slices.Contains(known, name):
		// talosctl would take an empty list for the default node.
		return nil, fmt.Errorf("pool %s has no machines", name)
	case strings.ContainsAny(name, ".:"):
		return []string{name}, nil
	}
	return nil, plan.Unknown("pool or node", name, known)
}

func talosconfig(d load.Directory, machines []cluster.Machine, ttl time.Duration) (*clientconfig.Config, error) {
	machines = slices.DeleteFunc(machines, func(m cluster.Machine) bool { return !m.Address.IsValid() })
	entries := slices.DeleteFunc(slices.Clone(machines), func(m cluster.Machine) bool { return m.Mark.Pool != api.ControlPlanePool })
	external := d.Cluster.ControlPlane.Endpoints
	if len(entries)+len(external) == 0 {
		// A worker passes no call on, so only one can be the endpoint.
		entries = machines[:min(1, len(machines))]
	}
	endpoints, nodes := slices.Concat(external, outerAddresses(entries)), slices.Clone(external)
	for _, m := range entries {
		nodes = append(nodes, m.Address.String())
	}
	if len(nodes) == 0 {
		return nil, errNoAddress
	}
	minted, err := d.Identity.Talosconfig(d.Cluster.Name, endpoints, ttl)
	if err == nil {
		minted.Contexts[minted.Context].Nodes = nodes[:1]
	}
	return minted, err
}

// outerAddresses returns where each machine whose address is known is reached from here.
func outerAddresses(machines []cluster.Machine) []string {
	var addresses []string
	for _, m := range machines {
		if address := cmp.Or(m.Public, m.Address); address.IsValid() {
			addresses = append(addresses, address.String())
		}
	}
	return addresses
}

// Package status reports on a cluster, its pools and its nodes.
package status

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// A Report is the state of every pool and node.
type Report struct {
	Pools []api.PoolStatus
	Nodes []api.NodeStatus
	*plan.Plan
	directory load.Directory
	view      *observe.View
	// steps are what apply --reboot would do.
	steps []api.Step
	// live means that the provider has answered.
	live bool
}

// Settings returns those of a pool in the report, which are its last ones if it has left cluster.yaml.
func (r *Report) Settings(pool string) *api.Pool {
	return r.Membership[slices.IndexFunc(r.Membership, func(p plan.PoolMembership) bool { return p.Pool.Name == pool })].Pool
}

// Pending returns what apply --reboot would do to a pool.
func (r *Report) Pending(pool string) []api.Step {
	return slices.DeleteFunc(slices.Clone(r.steps), func(s api.Step) bool { return s.Pool != pool })
}

// Metadata returns the labels, annotations and taints that a Node has.
func (r *Report) Metadata(node string) cluster.Metadata {
	return r.Input.Observed.Kubernetes.Nodes[node].Metadata
}

// Inspect observes the cluster, and compares it with what is wanted.
func Inspect(ctx context.Context, d load.Directory) (*Report, error) {
	d, err := observe.Connect(ctx, d)
	if err != nil {
		return nil, err
	}
	v, live, err := observe.Quickly(ctx, d)
	if err != nil {
		return nil, err
	}
	in := d.Input(plan.Command{Request: plan.Apply{}})
	// So that what waits for a reboot shows too.
	in.Reboot = true
	p, err := engine.Compare(ctx, d, v, in)
	if err != nil {
		return nil, err
	}
	report := newReport(d, p.Plan, live)
	report.view = v
	return report, nil
}

func newReport(d load.Directory, p *plan.Plan, live bool) *Report {
	v, report := p.Input.Observed, &Report{Plan: p, directory: d, live: live, steps: []api.Step{}}
	pending := map[string][]api.Step{}
	for _, step := range p.Steps() {
		// Only the provider can say that a machine is missing.
		if live || v.Machine(step.Node) != nil {
			pending[step.Node] = append(pending[step.Node], step.Step)
			report.steps = append(report.steps, step.Step)
		}
	}

	for _, r := range p.Membership {
		if r.Pool.External && len(r.Leaving) == 0 {
			continue
		}
		pool := api.PoolStatus{
			APIVersion: api.GroupVersion, Kind: "Pool", Metadata: api.Metadata{Name: r.Pool.Name},
			Wanted: r.Pool.Count, Paused: r.Pool.Paused, Flavor: cluster.SizeOf(r.Pool).Flavor, Cores: r.Pool.Cores, Memory: r.Pool.Memory, Disk: r.Pool.Disk,
		}
		if !r.Dropped {
			image := d.Image(r.Pool)
			pool.Talos, pool.Schematic, pool.Kubernetes = image.Version, image.Schematic, plan.KubernetesVersion(d.Cluster, r.Pool)
		}
		nodes := slices.Concat(r.Members, r.Leaving)
		slices.SortStableFunc(nodes, func(a, b plan.DesiredNode) int { return cmp.Compare(a.Number, b.Number) })
		for _, desired := range nodes {
			if desired.Machine == nil && desired.UUID == "" {
				continue
			}
			node := nodeStatus(v, desired, pending[desired.Name])
			if desired.Machine == nil && !live {
				node.Status, node.Reason = "Unknown", "it is not in the snapshot, and the provider does not answer"
			}
			node.Reason = d.Report.Mask(node.Reason)
			report.Nodes = append(report.Nodes, node)
			if desired.Machine != nil {
				pool.Machines++
				if size := desired.Machine.Size; pool.Flavor != "" && size.Flavor == pool.Flavor {
					pool.Cores, pool.Memory, pool.Disk = size.Cores, size.Memory, cmp.Or(pool.Disk, size.Disk)
				}
				_, differs := p.Findings.Configs[desired.Name]
				if len(node.Pending)+len(p.Findings.Resolved[desired.Name].Changes) == 0 && !differs {
					pool.UpToDate++
				}
			}
			if node.Status == "Ready" {
				pool.Ready++
			}
		}
		report.Pools = append(report.Pools, pool)
	}
	return report
}

func nodeStatus(o *cluster.Observed, desired plan.DesiredNode, pending []api.Step) api.NodeStatus {
	node, running := o.Kubernetes.Nodes[desired.Name], o.Talos[desired.Name]
	status := api.NodeStatus{
		APIVersion: api.GroupVersion, Kind: "Node", Metadata: api.Metadata{Name: desired.Name}, Pool: desired.Pool.Name,
		Status: "Missing", Reason: "its machine is gone", UUID: desired.UUID, Pending: append([]api.Step{}, pending...),
		Cordoned: node.Cordoned, Created: node.Created,
		Talos: running.Version, Schematic: running.Schematic, Kubernetes: cmp.Or(node.Kubelet, running.Kubernetes.Kubelet),
	}
	m := desired.Machine
	if m == nil {
		return status
	}
	status.ProviderID, status.Host, status.Reason = m.ProviderID, m.Host, o.Unhealthy(m)
	status.Cores, status.Memory, status.Disk = m.Size.Cores, m.Size.Memory, m.Size.Disk
	status.Flavor = m.Size.Flavor
	if m.Public.IsValid() {
		status.PublicAddress = m.Public.String()
	}
	if m.Address.IsValid() {
		status.Address = m.Address.String()
	}
	switch {
	case status.Reason == "":
		status.Status = "Ready"
	case m.Power == cluster.Stopped:
		status.Status = "Stopped"
	case m.Unfinished:
		status.Status = "Joining"
	case m.Power == cluster.PowerUnknown, !o.Kubernetes.Known:
		status.Status = "Unknown"
	default:
		status.Status = "NotReady"
	}
	return status
}

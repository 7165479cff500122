package observe

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
)

// rehearse only warns of a denial, so that whoever may drain a node can still do so. Any other failure is an error,
// or watch would carry out in one pass what it holds in the others.
func rehearse(ctx context.Context, v *View, p *plan.Plan) (stranded []cluster.Stranded, gaps []string, _ error) {
	scenario := plan.ScenarioOf(p)
	if len(scenario.Waves) == 0 {
		return nil, nil, nil
	}
	workloads, err := v.Kube.Workloads(ctx)
	if kube.IsDenied(err) {
		return nil, []string{fmt.Sprintf("the plan cannot tell whether the pods fit on the other nodes: %v", err)}, nil
	} else if err != nil {
		return nil, nil, unreadWorkloads(v, err)
	}
	return rehearsal.Run(workloads, scenario), gapsOf(workloads), nil
}

func unreadWorkloads(v *View, err error) error {
	return kube.Explain(fmt.Errorf("look at the workloads with %s: %w", v.Describe(), err), "nothing was changed; a rehearsal needs these rights")
}

func gapsOf(w rehearsal.Workloads) []string {
	if len(w.Denied) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the plan may miss stranded pods, since it is not allowed to list %s", strings.Join(w.Denied, " or "))}
}

// Outage returns what it would cost if a host died now, or a zone if the host is empty. The result has no steps.
func Outage(ctx context.Context, v *View, in *plan.Input, host, zone string) (api.Plan, error) {
	outage, err := plan.NewOutage(in, host, zone)
	if err != nil {
		return api.Plan{}, err
	}
	if !v.Kubernetes.Known {
		return api.Plan{}, hint.With(fmt.Errorf("the pods are not known, since Kubernetes does not answer: %s", v.Kubernetes.Problem), "see kubectl pools status")
	}
	workloads, err := v.Kube.Workloads(ctx)
	if err != nil {
		return api.Plan{}, unreadWorkloads(v, err)
	}
	outage.Budgets = append(outage.Budgets, rehearsal.BrokenBudgets(workloads, outage.Nodes)...)
	return api.Plan{
		Cluster: in.Cluster.Name, Steps: []api.Step{}, Refusals: []string{}, Warnings: append(plan.OutageWarnings(outage), gapsOf(workloads)...),
		Stranded: plan.PublicStranded(rehearsal.Run(workloads, plan.OutageScenario(outage))), Outage: &outage,
	}, nil
}

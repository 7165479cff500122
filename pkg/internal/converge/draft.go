package converge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// A Draft is a plan with what it was made from.
type Draft struct {
	*plan.Plan
	View *View
	// Diffs are those that must be seen before consenting.
	Diffs []string

	input      *plan.Input
	membership plan.Membership
	findings   plan.Findings
	endpoint   string
}

// newDraft says which machines should exist, and has the provider place and price them.
func (w *Workspace) newDraft(v *View, job jobState) *Draft {
	w.settleCounts(v)
	job.scope.Except = w.lockHolder.excluded()
	d := &Draft{View: v, endpoint: w.endpoint(v.Machines), input: &plan.Input{
		Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation,
		Scope: job.scope, Unmarked: v.unmarked, Offline: job.Offline, Reboot: job.reboots(),
		// To destroy a whole cluster is to ask for that.
		DeleteLocalData: job.DeleteLocalData || is[Destroy](job) && !w.isExternal(),
		AddressBlocks:   w.renderer.Platform.AddressBlocks, Supports: talos.Supports, Upgradable: talos.Upgradable,
	}}
	d.membership = plan.NewMembership(d.input)
	contract := w.contract(v.Machines)
	var specs []cluster.Spec
	for _, pool := range d.membership {
		image := w.image(pool.Pool)
		for _, node := range pool.Members {
			specs = append(specs, w.spec(node, image, contract))
		}
	}
	resolved, refusals := w.provider.Resolve(specs, v.Inventory)
	d.findings = plan.Findings{Resolved: map[string]cluster.Resolved{}, Refusals: append(refusals, w.mismatches(v)...), Configs: map[string]plan.ConfigChange{}}
	for _, r := range resolved {
		d.findings.Resolved[r.Name] = r
	}
	return d
}

// makePlan returns the plan as far as the machines decide it, without asking about images and workloads.
func (w *Workspace) makePlan(ctx context.Context, v *View, job jobState) (*Draft, error) {
	d := w.newDraft(v, job)
	if is[Destroy](job) {
		_, refusals := w.provider.Resolve(nil, v.Inventory)
		d.Plan, d.findings.Resolved = plan.Destroy(d.input, refusals), nil
		return d, nil
	}
	if v.Kube == nil {
		w.configsFromSnapshot(d)
		w.changesFromSnapshot(d)
	} else if err := w.compareConfigs(ctx, d); err != nil {
		return nil, err
	}
	d.findings.Addons = w.wantedAddons(d)
	d.Plan = plan.Make(d.input, d.membership, d.findings)
	w.fitVolumes(d)
	return d, d.checkNICAddresses()
}

// checkNICAddresses fails for a new node whose number is beyond the range of a further NIC, and which so has no config.
func (d *Draft) checkNICAddresses() error {
	for _, node := range d.membership.Members() {
		_, err := talos.NICAddresses(node.Pool, node.Number)
		switch {
		case err == nil || node.Kept() != nil || !d.input.Covers(node.Pool.Name):
		case node.Surge:
			return fmt.Errorf("plan the temporary node %s: %w, or set rolling_update to max_surge 0 and max_unavailable 1", node.Name, err)
		default:
			return fmt.Errorf("plan %s: %w", node.Name, err)
		}
	}
	return nil
}

// Plan returns what it takes to carry a request out. It changes nothing but the workspace in memory.
func (w *Workspace) Plan(ctx context.Context, command Command) (*Draft, error) {
	d, _, err := w.plan(ctx, jobState{Command: command})
	return d, err
}

func (w *Workspace) plan(ctx context.Context, job jobState) (*Draft, jobState, error) {
	before := w.File.Warnings
	if early, ok := job.Request.(earlyRequest); ok {
		if err := early.prepare(ctx, w, &job); err != nil {
			return nil, job, err
		}
	}
	warnings, err := w.Check()
	if err != nil {
		return nil, job, err
	}
	v, err := w.view(ctx, job)
	if err != nil {
		return nil, job, err
	}
	if err := w.poolsFromHistory(ctx, v); err != nil {
		return nil, job, err
	}
	if !is[Restore](job) {
		w.dropRestore(v)
	}
	w.settleCounts(v)
	if err := job.Request.choose(ctx, w, &job, v); err != nil {
		return nil, job, err
	}
	d, err := w.makePlan(ctx, v, job)
	if err != nil {
		return nil, job, err
	}
	if is[Destroy](job) && !w.isExternal() {
		// This only names the volumes, and a cluster that cannot tell them can still be destroyed.
		_ = w.reviewWorkloads(ctx, d)
		return d, job, nil
	}
	d.checkDroppedPools()
	if is[Destroy](job) {
		return d, job, w.reviewWorkloads(ctx, d)
	}
	if w.staleOperation {
		warnings = append(warnings, operationFile+" is not as the last run left it, and is ignored")
	}
	if job.scope.MembershipOnly {
		// What was so before is no news to someone who only adds or removes nodes.
		warnings = slices.DeleteFunc(warnings, func(warning string) bool { return slices.Contains(before, warning) })
	}
	d.Warnings = append(warnings, d.Warnings...)
	apply, _ := job.Request.(Apply)
	switch {
	case apply.FromSnapshot && w.Snapshot.Digests == nil && len(w.Snapshot.Machines) > 0:
		d.Warnings = append(d.Warnings, snapshotFile+" has no digests of the settings yet, and this clone lacks the last run; kubectl pools apply adds them")
	case apply.FromSnapshot:
		w.emptyPoolsFromSnapshot(d)
	case is[Adopt](job):
		d.Diffs, err = w.Diff(d)
	default:
		err = w.checkLive(ctx, d)
	}
	if err == nil {
		err = w.digest(d)
	}
	if err != nil {
		return nil, job, err
	}
	if apply.Expected != nil {
		d.expect(*apply.Expected)
	}
	return d, job, nil
}

// checkLive adds what only the provider, the Image Factory and Kubernetes can say about a plan.
func (w *Workspace) checkLive(ctx context.Context, d *Draft) error {
	for _, leftover := range d.View.Leftovers {
		d.Warnings = append(d.Warnings, "left over from an earlier run, and to be deleted: "+leftover)
	}
	if isProxied(w.Cluster().Network.CIDR.Addr()) {
		d.Warnings = append(d.Warnings, fmt.Sprintf("HTTPS_PROXY applies to the nodes too; if the proxy does not reach them, add %s to NO_PROXY", w.Cluster().Network.CIDR))
	}
	w.checkImages(ctx, d)
	w.checkNewConfigs(d)
	d.checkAddons(ctx)
	if err := w.checkRemovals(ctx, d); err != nil {
		return err
	}
	return w.reviewWorkloads(ctx, d)
}

// view returns the state to plan from.
func (w *Workspace) view(ctx context.Context, job jobState) (*View, error) {
	if apply, _ := job.Request.(Apply); apply.FromSnapshot {
		return w.SnapshotView(), nil
	}
	if err := w.Decrypt(); err != nil {
		return nil, err
	}
	if err := w.renderer.CheckProxies(); err != nil {
		return nil, err
	}
	if err := w.askExternal(ctx); err != nil {
		return nil, err
	}
	if adopt, ok := job.Request.(Adopt); ok {
		return w.observeAdopted(ctx, adopt.Nodes)
	}
	v, err := w.Observe(ctx)
	if err == nil && w.Operation.Restarts && !job.givesUpNodes() {
		v, err = w.settle(ctx, v, job.settleTimeout)
	}
	if err == nil && v.Kube.Note != "" {
		w.Report.Note("Note: " + v.Kube.Note)
	}
	return v, err
}

func (w *Workspace) reviewWorkloads(ctx context.Context, d *Draft) error {
	var nodes []string
	for _, step := range d.Steps() {
		if d.View.Kubernetes.Known && step.Disruptive() {
			nodes = append(nodes, step.Node)
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	obstacles, err := d.View.Kube.Obstacles(ctx, nodes)
	if err != nil {
		err = fmt.Errorf("look at the workloads of %s with %s: %w", plan.Shorten(nodes), d.View.Describe(), err)
		return kube.Explain(err, "nothing was changed; draining needs these rights")
	}
	d.Review(d.input, obstacles)
	return nil
}

// isListed reports whether a step concerns a listed machine, which is silent while it is installed or reset.
func (d *Draft) isListed(step plan.Step) bool {
	recorded, found := d.input.Recorded(step.Node)
	return step.Want.Listed != nil || found && recorded.Number == 0
}

// Public returns the plan in the form of the JSON output.
func (d *Draft) Public() api.Plan {
	p := api.Plan{
		Cluster: d.input.Cluster.Name, Steps: []api.Step{},
		Warnings: append([]string{}, d.Warnings...), Refusals: append([]string{}, d.Refusals...),
	}
	for _, step := range d.Steps() {
		p.Steps = append(p.Steps, step.Step)
	}
	return p
}

// Refused returns all refusals as one error, or nil.
func (d *Draft) Refused() error {
	if len(d.Refusals) == 0 {
		return nil
	}
	return &RefusedError{d.Refusals}
}

// A RefusedError holds all reasons not to carry a plan out.
type RefusedError struct{ Refusals []string }

func (e *RefusedError) Error() string {
	return "refused, and nothing was changed:\n  - " + strings.Join(e.Refusals, "\n  - ")
}

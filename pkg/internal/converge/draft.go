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

	input    *plan.Input
	roster   plan.Roster
	findings plan.Findings
	endpoint string
}

// enrol says which machines should exist, and has the provider place and price them.
func (w *Workspace) enrol(v *View, wish Wish) *Draft {
	w.settleCounts(v)
	wish.scope.Except = w.member.excluded()
	d := &Draft{View: v, endpoint: w.endpoint(v.Machines), input: &plan.Input{
		Cluster: w.Cluster(), Observed: &v.Observed, Snapshot: w.Snapshot, Operation: w.Operation,
		Scope: wish.scope, Unmarked: v.unmarked, Offline: wish.Offline, Reboot: wish.Reboot,
		// To destroy a whole cluster is to ask for that.
		DeleteLocalData: wish.DeleteLocalData || wish.Destroy && !w.isExternal(),
		AddressBlocks:   w.renderer.Platform.AddressBlocks, Supports: talos.Supports, Upgradable: talos.Upgradable,
	}}
	d.roster = plan.Enrol(d.input)
	contract := w.contract(v.Machines)
	var specs []cluster.Spec
	for _, pool := range d.roster {
		image := w.image(pool.Pool)
		for _, seat := range pool.Members {
			specs = append(specs, w.spec(seat, image, contract))
		}
	}
	resolved, refusals := w.provider.Resolve(specs, v.Inventory)
	d.findings = plan.Findings{Resolved: map[string]cluster.Resolved{}, Refusals: append(refusals, w.mismatches(v)...), Configs: map[string]plan.ConfigChange{}}
	for _, r := range resolved {
		d.findings.Resolved[r.Name] = r
	}
	return d
}

// survey returns the plan as far as the machines decide it, without asking about images and workloads.
func (w *Workspace) survey(ctx context.Context, v *View, wish Wish) (*Draft, error) {
	d := w.enrol(v, wish)
	if wish.Destroy {
		_, refusals := w.provider.Resolve(nil, v.Inventory)
		d.Plan, d.findings.Resolved = plan.Destroy(d.input, refusals), nil
		return d, nil
	}
	if v.Kube == nil {
		w.recallConfigs(d)
		w.recallChanges(d)
	} else if err := w.compareConfigs(ctx, d); err != nil {
		return nil, err
	}
	d.findings.Addons = w.wantedAddons(d)
	d.Plan = plan.Make(d.input, d.roster, d.findings)
	w.fitVolumes(d)
	return d, d.checkNICAddresses()
}

// checkNICAddresses fails for a new node whose number is beyond the range of a further NIC, and which so has no config.
func (d *Draft) checkNICAddresses() error {
	for _, seat := range d.roster.Members() {
		_, err := talos.NICAddresses(seat.Pool, seat.Number)
		switch {
		case err == nil || seat.Kept() != nil || !d.input.Covers(seat.Pool.Name):
		case seat.Surge:
			return fmt.Errorf("plan the temporary node %s: %w, or set rolling_update to max_surge 0 and max_unavailable 1", seat.Name, err)
		default:
			return fmt.Errorf("plan %s: %w", seat.Name, err)
		}
	}
	return nil
}

// Plan returns what it takes to grant a wish. It changes nothing but the workspace in memory.
func (w *Workspace) Plan(ctx context.Context, wish Wish) (*Draft, error) {
	d, _, err := w.plan(ctx, wish)
	return d, err
}

func (w *Workspace) plan(ctx context.Context, wish Wish) (*Draft, Wish, error) {
	before := w.File.Warnings
	if err := w.editFile(ctx, &wish); err != nil {
		return nil, wish, err
	}
	warnings, err := w.Check()
	if err != nil {
		return nil, wish, err
	}
	v, err := w.view(ctx, wish)
	if err != nil {
		return nil, wish, err
	}
	if err := w.recallPools(ctx, v); err != nil {
		return nil, wish, err
	}
	if err := w.chooseRestore(ctx, &wish, v); err != nil {
		return nil, wish, err
	}
	for _, choose := range []func(*Wish, *View) error{w.chooseCounts, w.chooseNodes, w.chooseToHeal, w.chooseToAutoscale} {
		if err := choose(&wish, v); err != nil {
			return nil, wish, err
		}
	}
	d, err := w.survey(ctx, v, wish)
	if err != nil {
		return nil, wish, err
	}
	if wish.Destroy && !w.isExternal() {
		// This only names the volumes, and a cluster that cannot tell them can still be destroyed.
		_ = w.reviewWorkloads(ctx, d)
		return d, wish, nil
	}
	if d.checkDroppedPools(); wish.Destroy {
		return d, wish, w.reviewWorkloads(ctx, d)
	}
	if w.staleOperation {
		warnings = append(warnings, operationFile+" is not as the last run left it, and is ignored")
	}
	if wish.scope.MembershipOnly {
		// What was so before is no news to someone who only adds or removes nodes.
		warnings = slices.DeleteFunc(warnings, func(warning string) bool { return slices.Contains(before, warning) })
	}
	d.Warnings = append(warnings, d.Warnings...)
	switch {
	case wish.FromSnapshot && w.Snapshot.Digests == nil && len(w.Snapshot.Machines) > 0:
		d.Warnings = append(d.Warnings, snapshotFile+" has no digests of the settings yet, and this clone lacks the last run; kubectl pools apply adds them")
	case wish.FromSnapshot:
		w.recallEmptyPools(d)
	case len(wish.Adopt) > 0:
		d.Diffs, err = w.Diff(d)
	default:
		err = w.checkLive(ctx, d)
	}
	if err == nil {
		err = w.digest(d)
	}
	if err != nil {
		return nil, wish, err
	}
	if wish.Expected != nil {
		d.expect(*wish.Expected)
	}
	return d, wish, nil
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
func (w *Workspace) view(ctx context.Context, wish Wish) (*View, error) {
	if wish.FromSnapshot {
		return w.Recall(), nil
	}
	if err := w.Unseal(); err != nil {
		return nil, err
	}
	if err := w.renderer.CheckProxies(); err != nil {
		return nil, err
	}
	if err := w.askExternal(ctx); err != nil {
		return nil, err
	}
	if len(wish.Adopt) > 0 {
		return w.observeAdopted(ctx, wish.Adopt)
	}
	v, err := w.Observe(ctx)
	// Whoever gives a node up is not waiting for it.
	givesUp := len(wish.Remove)+len(wish.Replace)+len(wish.Heal) > 0 || wish.Autoscale != nil || wish.Destroy || wish.Restore != ""
	if err == nil && w.Operation.Restarts && !givesUp {
		v, err = w.settle(ctx, v, wish.patience)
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

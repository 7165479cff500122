package cmd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/atomicfile"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// longPlan is the number of steps from which a plan is summed up.
const longPlan = 10

type planOutput struct{ format, file string }

func planCommand(a *app) *cobra.Command {
	var f planFlags
	var output planOutput
	var host, zone string
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would do",
		Long: `Show what apply would do, and which pods would then fit on no node. It changes
nothing, and exits 1 if apply would refuse.

With --without-host or --without-zone it shows instead what it would cost if
that died now: the stranded pods, the disruption budgets that break, and
whether etcd keeps its quorum.`,
		Example: `  kubectl pools plan
  kubectl pools plan --from-snapshot -o markdown
  kubectl pools plan --without-host pve2
  kubectl pools plan --out plan.json && kubectl pools apply --plan plan.json`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if host != "" || zone != "" {
				return a.outage(cmd.Context(), host, zone, output.format)
			}
			return a.plan(cmd.Context(), f.command(), output)
		},
	}
	cmd.Flags().VarP(choice{&output.format, []string{"json", "markdown"}}, "output", "o", "Output format")
	cmd.Flags().StringVar(&output.file, "out", "", "Save the plan in this file, for apply --plan")
	cmd.Flags().StringVar(&host, "without-host", "", "Show what it would cost if this host died now")
	cmd.Flags().StringVar(&zone, "without-zone", "", "Show what it would cost if this zone died now")
	addPlanFlags(cmd, &f)
	addPlanAll(a, cmd, &f, &output)
	aboutSteps := []string{"out", "from-snapshot", "delete-local-data", "pool", "reboot"}
	excludes(cmd, "without-host", append(aboutSteps, "without-zone")...)
	excludes(cmd, "without-zone", aboutSteps...)
	return cmd
}

// planFlags are shared by plan and diff.
type planFlags struct {
	request         plan.Apply
	deleteLocalData bool
}

func (f planFlags) command() plan.Command {
	return plan.Command{Request: f.request, DeleteLocalData: f.deleteLocalData}
}

func addPlanFlags(cmd *cobra.Command, f *planFlags) {
	cmd.Flags().BoolVar(&f.request.FromSnapshot, "from-snapshot", false, "Compare with the snapshot in git, which needs no key or network")
	cmd.Flags().BoolVar(&f.deleteLocalData, "delete-local-data", false, "Plan as apply --delete-local-data would")
	registerScope(cmd, &f.request)
}

func (a *app) plan(ctx context.Context, command plan.Command, output planOutput) error {
	p, err := a.preview(ctx, command)
	if err != nil {
		return err
	}
	public := p.Public()
	switch output.format {
	case "json":
		err = printJSON(a.console.Out, public)
	case "markdown":
		_, err = io.WriteString(a.console.Out, a.console.Markdown(public, p.View.Describe()))
	default:
		p.Show()
		if len(public.Steps) >= longPlan && len(public.Refusals) == 0 {
			a.console.Recap()
		}
	}
	if err != nil {
		return err
	}
	if err := p.Refused(); err != nil || output.file == "" {
		return err
	}
	var text bytes.Buffer
	request, _ := command.Request.(plan.Apply)
	saved := api.SavedPlan{Format: api.Format, Plan: public, Reboot: request.Reboot, Pools: request.Pools, DeleteLocalData: command.DeleteLocalData}
	if err := printJSON(&text, saved); err != nil {
		return err
	}
	if err := atomicfile.Write(output.file, text.Bytes(), atomicfile.Usual); err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

// outage goes by the cluster as it is, whatever apply would change.
func (a *app) outage(ctx context.Context, host, zone, format string) error {
	p, err := a.preview(ctx, plan.Command{Request: plan.Apply{}})
	if err != nil {
		return err
	}
	public, err := observe.Outage(ctx, p.View, p.Input, host, zone)
	switch {
	case err != nil:
	case format == "json":
		err = printJSON(a.console.Out, public)
	case format == "markdown":
		_, err = io.WriteString(a.console.Out, a.console.Markdown(public, p.View.Describe()))
	default:
		a.console.ShowPlan(public, p.View.Describe())
	}
	return err
}

func readSavedPlan(path string, request *plan.Apply, deleteLocalData *bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return hint.With(fmt.Errorf("read the saved plan: %w", err), "make one with kubectl pools plan --out FILE")
	}
	var saved api.SavedPlan
	if json.Unmarshal(text, &saved) != nil || saved.Cluster == "" || saved.Steps == nil || saved.Format > api.Format {
		return hint.With(fmt.Errorf("%s is no plan that this release can read", path), "make one with kubectl pools plan --out FILE")
	}
	request.Expected, request.Pools = &saved.Plan, append(request.Pools, saved.Pools...)
	request.Reboot, *deleteLocalData = request.Reboot || saved.Reboot, *deleteLocalData || saved.DeleteLocalData
	return nil
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

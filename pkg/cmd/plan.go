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
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/converge"
)

// longPlan is the number of steps from which a plan is summed up.
const longPlan = 10

type planOutput struct{ format, file string }

func (a *app) planCommand() *cobra.Command {
	var wish converge.Wish
	var output planOutput
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would do",
		Long:  "Show what apply would do. It changes nothing, and exits 1 if apply would refuse.",
		Example: `  kubectl pools plan
  kubectl pools plan --from-snapshot -o markdown
  kubectl pools plan --out plan.json && kubectl pools apply --plan plan.json`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.plan(cmd.Context(), wish, output) },
	}
	cmd.Flags().VarP(choice{&output.format, []string{"json", "markdown"}}, "output", "o", "Output format")
	cmd.Flags().StringVar(&output.file, "out", "", "Save the plan in this file, for apply --plan")
	addPlanFlags(cmd, &wish)
	return cmd
}

// addPlanFlags adds what plan and diff share.
func addPlanFlags(cmd *cobra.Command, wish *converge.Wish) {
	cmd.Flags().BoolVar(&wish.FromSnapshot, "from-snapshot", false, "Compare with the snapshot in git, which needs no key or network")
	cmd.Flags().BoolVar(&wish.DeleteLocalData, "delete-local-data", false, "Plan as apply --delete-local-data would")
	registerScope(cmd, wish)
}

func (a *app) plan(ctx context.Context, wish converge.Wish, output planOutput) error {
	w, err := a.open(ctx)
	if err != nil {
		return err
	}
	draft, err := w.Plan(ctx, wish)
	if err != nil {
		return err
	}
	public := draft.Public()
	switch output.format {
	case "json":
		err = printJSON(a.console.Out, public)
	case "markdown":
		_, err = io.WriteString(a.console.Out, a.console.Markdown(public, draft.View.Describe()))
	default:
		a.console.ShowPlan(public, draft.View.Describe())
		for _, diff := range draft.Diffs {
			a.console.Result(diff)
		}
		if len(public.Steps) >= longPlan && len(public.Refusals) == 0 {
			a.console.Recap()
		}
	}
	if err != nil {
		return err
	}
	if err := draft.Refused(); err != nil || output.file == "" {
		return err
	}
	var text bytes.Buffer
	saved := api.SavedPlan{Format: api.Format, Plan: public, Reboot: wish.Reboot, Pools: wish.Pools, DeleteLocalData: wish.DeleteLocalData}
	if err := printJSON(a.console.Writer(&text), saved); err != nil {
		return err
	}
	if err := atomicfile.Write(output.file, text.Bytes(), atomicfile.Usual); err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

func readSavedPlan(path string, wish *converge.Wish) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the saved plan: %w\nhint: make one with kubectl pools plan --out FILE", err)
	}
	var saved api.SavedPlan
	if json.Unmarshal(text, &saved) != nil || saved.Cluster == "" || saved.Steps == nil || saved.Format > api.Format {
		return fmt.Errorf("%s is no plan that this release can read\nhint: make one with kubectl pools plan --out FILE", path)
	}
	wish.Expected, wish.Pools = &saved.Plan, append(wish.Pools, saved.Pools...)
	wish.Reboot, wish.DeleteLocalData = wish.Reboot || saved.Reboot, wish.DeleteLocalData || saved.DeleteLocalData
	return nil
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/panics"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/status"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

// clusterFanOut bounds the clusters that are looked at side by side.
const clusterFanOut = 8

// addAll adds --all, which does not go with the named flags, nor with those that choose one cluster of the kubeconfig.
// It returns whether the flag is set.
func addAll(cmd *cobra.Command, excluded ...string) *bool {
	all, run := cmd.Flags().Bool("all", false, "Show every cluster in the repository"), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, other := range append([]string{"context", "cluster", "server", "user", "token"}, excluded...) {
			if *all && cmd.Flags().Changed(other) {
				return usageError("--all does not go with --%s, which is for one cluster\nhint: leave one of them out", other)
			}
		}
		return run(cmd, args)
	}
	return all
}

// A member is one cluster of the repository. Its app prints into its buffers, so that the clusters' lines do not mix.
type member struct {
	api.Origin
	app      *app
	out, log bytes.Buffer
	err      error
}

// failure returns the member's error as it may be shown, or "".
func (m *member) failure() string {
	if m.err == nil {
		return ""
	}
	return m.app.console.Mask(m.err.Error())
}

// repository finds the one around the named directory, else around here, else that of the kubeconfig context.
func (a *app) repository(ctx context.Context) (*repo.Repo, error) {
	r, err := repo.Open(ctx, cmp.Or(a.namedDirectory(), "."))
	if !errors.Is(err, repo.ErrNoRepository) {
		return r, err
	}
	if dir := a.kubeconfig().Directory(); a.namedDirectory() == "" && dir != "" && holdsCluster(dir) {
		return repo.Open(ctx, dir)
	}
	return nil, hint.With(fmt.Errorf("--all finds the clusters through git, and this is %w", repo.ErrNoRepository), "name a directory of their repository with -C")
}

// isOurs tells a cluster directory, even a broken one, from one with another tool's cluster.yaml.
func isOurs(dir, root string) bool {
	if !holdsCluster(dir) {
		return false
	}
	for _, name := range []string{secrets.TalosFile, cluster.SnapshotFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	_, err := config.Load(dir, root)
	return err == nil
}

// serverOfAmbientToken returns the Proxmox that a cluster would give the environment's token to, or "".
func serverOfAmbientToken(dir, root string) string {
	if os.Getenv("PROXMOX_VE_API_TOKEN")+os.Getenv("PM_API_TOKEN_SECRET") == "" {
		return ""
	}
	file, err := config.Load(dir, root)
	if _, stored := (secrets.Store{Dir: dir}).Ciphertexts()["proxmox.token_id"]; err != nil || stored || file.Cluster.Proxmox == nil {
		return ""
	}
	return file.Cluster.Proxmox.URL
}

func (a *app) members(ctx context.Context) (members []*member, err error) {
	r, err := a.repository(ctx)
	if err != nil {
		return nil, err
	}
	folders, err := r.FoldersWith(ctx, config.FileName)
	if err != nil {
		return nil, err
	}
	var servers []string
	for _, folder := range folders {
		dir := filepath.Join(r.Root(), filepath.FromSlash(folder))
		if !isOurs(dir, r.Root()) {
			continue
		}
		if server := serverOfAmbientToken(dir, r.Root()); server != "" && !slices.Contains(servers, server) {
			if servers = append(servers, server); len(servers) > 1 {
				return nil, hint.With(fmt.Errorf("--all would send the Proxmox token of your environment to both %s", strings.Join(servers, " and ")),
					"store each cluster's own with kubectl pools secrets set proxmox.token_id, or look at one cluster with -C")
			}
		}
		name, _ := config.Name(dir)
		m, own := &member{Origin: api.Origin{Cluster: cmp.Or(name, filepath.Base(dir)), Directory: folder}}, *a
		own.console = ui.NewConsole(genericiooptions.IOStreams{In: strings.NewReader(""), Out: &m.out, ErrOut: &m.log})
		own.directory, m.app = fromHere(dir), &own
		members = append(members, m)
	}
	if len(members) == 0 {
		return nil, hint.With(fmt.Errorf("the repository in %s holds no cluster", r.Root()), "name a directory of another one with -C")
	}
	return members, nil
}

// fromHere shortens the path of a directory that is below the current one.
func fromHere(dir string) string {
	here, _ := os.Getwd()
	if below, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(below) {
		return below
	}
	return dir
}

// everyCluster looks at all clusters side by side, and returns what it finds in the order of their directories.
// The error of one is its member's, and stops no other.
func everyCluster[T any](ctx context.Context, a *app, look func(*app) (T, error)) ([]*member, []T, error) {
	members, err := a.members(ctx)
	if err != nil {
		return nil, nil, err
	}
	found := make([]T, len(members))
	var group errgroup.Group
	group.SetLimit(clusterFanOut)
	for i, m := range members {
		group.Go(func() error {
			m.err = panics.Catch(func() (err error) {
				found[i], err = look(m.app)
				return err
			})
			return nil
		})
	}
	_ = group.Wait()
	return members, found, context.Cause(ctx)
}

// relay prints a member's warnings and its error, under its name.
func (a *app) relay(m *member) {
	if m.err != nil {
		m.app.console.Note("error: " + m.err.Error())
	}
	for line := range strings.Lines(m.log.String()) {
		a.console.Note(m.Cluster + ": " + strings.TrimSuffix(line, "\n"))
	}
}

// failed names the members that have an error.
func failed(members []*member) error {
	var names []string
	for _, m := range members {
		if m.err != nil {
			names = append(names, m.Cluster)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d clusters failed: %s", len(names), len(members), strings.Join(names, ", "))
}

func (a *app) statusOfAll(ctx context.Context, output ui.Output) error {
	members, statuses, err := everyCluster(ctx, a, func(one *app) (api.ClusterStatus, error) { return one.status(ctx) })
	if err != nil {
		return err
	}
	for i, m := range members {
		if a.relay(m); m.err != nil {
			statuses[i] = status.Unknown(m.Cluster, m.failure())
		}
		statuses[i].Origin = m.Origin
	}
	err = errors.Join(a.console.ShowStatuses(output, statuses, time.Now()), failed(members))
	if err == nil && slices.ContainsFunc(statuses, func(s api.ClusterStatus) bool { return !s.Ready }) {
		return exitError{code: exitFailed}
	}
	return err
}

func (a *app) getOfAll(ctx context.Context, output ui.Output, kind string, names []string) error {
	members, reports, err := everyCluster(ctx, a, func(one *app) (*status.Report, error) {
		_, report, err := one.inspect(ctx)
		return report, err
	})
	if err != nil {
		return err
	}
	var all status.Report
	for i, m := range members {
		if a.relay(m); m.err != nil {
			continue
		}
		for _, pool := range reports[i].Pools {
			pool.Origin = m.Origin
			all.Pools = append(all.Pools, pool)
		}
		for _, node := range reports[i].Nodes {
			node.Origin = m.Origin
			all.Nodes = append(all.Nodes, node)
		}
	}
	// A name need be in only one of the clusters.
	pools, nodes, err := selectNamed(&all, kind, names)
	if err == nil && kind == "pools" {
		err = a.console.ShowPools(output, pools, false)
	} else if err == nil {
		err = a.console.ShowNodes(output, nodes, false)
	}
	return errors.Join(failed(members), err)
}

// addPlanAll adds --all to plan.
func addPlanAll(a *app, cmd *cobra.Command, f *planFlags, output *planOutput) {
	var all *bool
	ofOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*all {
			return ofOne(cmd, args)
		}
		return a.planOfAll(cmd.Context(), output.format, func(one *app) error { return one.plan(cmd.Context(), f.command(), *output) })
	}
	all = addAll(cmd, "out", "without-host", "without-zone")
}

func (a *app) planOfAll(ctx context.Context, format string, show func(*app) error) error {
	members, _, err := everyCluster(ctx, a, func(one *app) (struct{}, error) { return struct{}{}, show(one) })
	if err != nil {
		return err
	}
	var plans []api.ClusterPlan
	for _, m := range members {
		switch text := strings.TrimSuffix(m.out.String(), "\n"); {
		case format == "json":
			p := api.ClusterPlan{Plan: api.Plan{Cluster: m.Cluster, Steps: []api.Step{}, Warnings: []string{}, Refusals: []string{}, Stranded: []api.StrandedPod{}}, Directory: m.Directory}
			if text == "" {
				p.Error = m.failure()
			} else if err := json.Unmarshal([]byte(text), &p.Plan); err != nil {
				return err
			}
			plans = append(plans, p)
		case format == "markdown":
			a.console.Result(cmp.Or(text, m.app.console.MarkdownFailure(m.Cluster, m.failure())) + "\n")
		case text != "":
			a.console.Result(text)
		}
		a.relay(m)
	}
	if format == "json" {
		err = printJSON(a.console.Out, plans)
	}
	return errors.Join(err, failed(members))
}

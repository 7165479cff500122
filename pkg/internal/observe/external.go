package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Connect decrypts the secrets, and learns an external control plane's settings, which then hold for the whole run.
// Its silence is no error.
func Connect(ctx context.Context, d load.Directory) (load.Directory, error) {
	d, err := d.Decrypt()
	if err != nil || !d.Cluster.ControlPlane.External {
		return d, err
	}
	endpoints := d.Cluster.ControlPlane.Endpoints
	answers, errs := make([]*api.ExternalCluster, len(endpoints)), make([]error, len(endpoints))
	var group sync.WaitGroup
	for i, endpoint := range endpoints {
		group.Go(func() { answers[i], errs[i] = d.Talos.Endpoint(endpoint).DescribeCluster(ctx, d.Identity) })
	}
	group.Wait()
	if ctx.Err() != nil {
		return d, context.Cause(ctx)
	}

	var live *api.ExternalCluster
	var faults []string
	uuids := map[string]string{}
	for i, endpoint := range endpoints {
		if errs[i] == nil {
			live = cmp.Or(live, answers[i])
			live.Kubernetes, uuids[endpoint] = cluster.Oldest(live.Kubernetes, answers[i].Kubernetes), answers[i].UUIDs[endpoint]
			continue
		}
		faults = append(faults, fmt.Sprintf("%s: %v", endpoint, errs[i]))
		if before := d.External.Cluster; before != nil && before.UUIDs[endpoint] != "" {
			uuids[endpoint] = before.UUIDs[endpoint]
		}
	}
	switch problem := strings.Join(faults, "; "); {
	case live != nil:
		for _, fault := range faults {
			d.Report.Warn("controlplane.endpoints: " + fault)
		}
		live.UUIDs, d.External = uuids, cluster.External{Cluster: live}
		d = d.WithFile(d.File)
	case errors.Is(errors.Join(errs...), talos.ErrUnfit):
		return d, hint.With(fmt.Errorf("controlplane.endpoints: %s", problem), "nothing was changed; list the cluster's control planes, and see that %s is its identity, "+
			"as kubectl pools init NAME --provider PROVIDER --talos-secrets FILE makes it", secrets.TalosFile)
	default:
		d.External.Problem = problem
	}
	return d, nil
}

// disownStrangers keeps a pool's label from making a Node ours where others add nodes too, from another
// repository perhaps. There a Node is ours only by its UUID.
func disownStrangers(d load.Directory, o *cluster.Observed) {
	if !d.Cluster.ControlPlane.External {
		return
	}
	ours := map[string]bool{}
	for _, m := range slices.Concat(o.Machines, cluster.MachinesOf(d.Snapshot)) {
		ours[cmp.Or(m.UUID, m.Name)] = true
	}
	for _, operation := range d.Operation.Pools {
		for _, target := range slices.Concat(operation.Remove, operation.Replace) {
			ours[cmp.Or(target.UUID, target.Name)] = true
		}
	}
	for _, node := range o.Kubernetes.Nodes {
		if !ours[node.UUID] && !ours[node.Name] {
			delete(node.Metadata.Labels, cluster.PoolLabel)
		}
	}
}

package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

const unrecorded = "its settings are not in " + snapshotFile + " yet"

func (w *Workspace) isExternal() bool { return w.Cluster().ControlPlane.External }

// complete returns what a file wants, with what it leaves to an external control plane.
func (w *Workspace) complete(stated *api.Cluster) *api.Cluster {
	if !stated.ControlPlane.External || w.external.Cluster == nil {
		return stated
	}
	return cluster.Complete(stated, w.external.Cluster)
}

// externalFromSnapshot takes the snapshot's word until the endpoints are asked.
func (w *Workspace) externalFromSnapshot() {
	w.external = (cluster.External{Cluster: w.Snapshot.External})
	if w.Snapshot.External == nil {
		w.external.Problem = unrecorded
	}
}

// askExternal learns an external control plane's settings, which then hold for the whole run. Silence is no error.
func (w *Workspace) askExternal(ctx context.Context) error {
	if !w.isExternal() {
		return nil
	}
	endpoints := w.Cluster().ControlPlane.Endpoints
	answers, errs := make([]*api.ExternalCluster, len(endpoints)), make([]error, len(endpoints))
	var group sync.WaitGroup
	for i, endpoint := range endpoints {
		group.Go(func() { answers[i], errs[i] = w.talos.Endpoint(endpoint).DescribeCluster(ctx, w.identity) })
	}
	group.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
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
		if before := w.external.Cluster; before != nil && before.UUIDs[endpoint] != "" {
			uuids[endpoint] = before.UUIDs[endpoint]
		}
	}
	switch problem := strings.Join(faults, "; "); {
	case live != nil:
		for _, fault := range faults {
			w.Report.Warn("controlplane.endpoints: " + fault)
		}
		live.UUIDs, w.external = uuids, cluster.External{Cluster: live}
		w.use(w.File)
	case errors.Is(errors.Join(errs...), talos.ErrUnfit):
		return fmt.Errorf("controlplane.endpoints: %s\nhint: nothing was changed; list the cluster's control planes, and see that %s is its identity, "+
			"as kubectl pools init --talos-secrets FILE makes it", problem, secrets.TalosFile)
	default:
		w.external.Problem = problem
	}
	return nil
}

// mismatches returns a refusal for each key that cluster.yaml states otherwise than the external cluster has it.
func (w *Workspace) mismatches(v *View) (refusals []cluster.Refusal) {
	live, stated := w.external.Cluster, w.File.Cluster
	if live == nil || !w.isExternal() {
		return nil
	}
	refuse := func(want, have any, remedy string, path ...string) {
		refusals = append(refusals, cluster.Refusal{Reason: fmt.Sprintf("%s: %s is %v, but the cluster has %v; %s",
			w.File.Position(path...), strings.Join(path, "."), want, have, remedy)})
	}
	// Not every name can start a hostname, and machines keep the one that they were marked with.
	if stated.Name != live.Name && len(v.Machines) == 0 && len(validation.IsDNS1123Label(live.Name)) == 0 {
		refuse(stated.Name, live.Name, "use that name", "name")
	}
	check := func(key string, same bool, want, have any) {
		if !same && w.File.States("kubernetes", key) {
			refuse(want, have, "correct the key, or remove it", "kubernetes", key)
		}
	}
	k, completed := stated.Kubernetes, w.Cluster().Kubernetes
	check("endpoint", serverOf(k.Endpoint) == serverOf(live.Endpoint), k.Endpoint, live.Endpoint)
	check("pod_cidr", slices.Contains(live.PodCIDRs, k.PodCIDR), k.PodCIDR, completed.PodCIDR)
	check("service_cidr", slices.Contains(live.ServiceCIDRs, k.ServiceCIDR), k.ServiceCIDR, completed.ServiceCIDR)
	check("dns_domain", k.DNSDomain == live.DNSDomain, k.DNSDomain, live.DNSDomain)
	return refusals
}

// serverOf returns the host and port of an https URL.
func serverOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "443"))
}

// addExternal adds the ways to an external control plane's API servers, and the UUIDs to know them by.
func (w *Workspace) addExternal(target *kube.Target) {
	target.Guest = w.isExternal()
	if !target.Guest {
		return
	}
	for _, host := range w.Cluster().ControlPlane.Endpoints {
		if server := "https://" + net.JoinHostPort(host, "6443"); !slices.Contains(target.Servers, server) {
			target.Servers, target.Outer = append(target.Servers, server), append(target.Outer, server)
		}
	}
	if live := w.external.Cluster; live != nil {
		target.UUIDs = slices.AppendSeq(target.UUIDs, maps.Values(live.UUIDs))
	}
}

// disownStrangers keeps a pool's label from making a Node ours where others add nodes too, from another
// repository perhaps. There a Node is ours only by its UUID.
func (w *Workspace) disownStrangers(o *cluster.Observed) {
	if !w.isExternal() {
		return
	}
	ours := map[string]bool{}
	for _, m := range slices.Concat(o.Machines, machinesOf(w.Snapshot)) {
		ours[cmp.Or(m.UUID, m.Name)] = true
	}
	for _, operation := range w.Operation.Pools {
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

// healthyMember returns a control plane to read etcd from, or no name.
func (w *Workspace) healthyMember(ctx context.Context, machines []cluster.Machine) (name string, node talos.Node) {
	for _, endpoint := range w.Cluster().ControlPlane.Endpoints {
		node = w.talos.Endpoint(endpoint)
		if node.IsHealthyVoter(ctx) {
			return endpoint, node
		}
	}
	controlPlanes := cluster.ControlPlanes(machines)
	etcd := w.talos.Etcd(ctx, controlPlanes)
	for _, m := range controlPlanes {
		if etcd.IsHealthyVoter(m.Name) {
			return m.Name, w.talos.Node(m)
		}
	}
	return "", node
}

// controlPlaneProblem returns what is wrong with the control plane, as far as it is ours to know.
func (r *Report) controlPlaneProblem() error {
	switch v := r.draft.View; {
	case !r.draft.input.Cluster.ControlPlane.External:
		return v.Etcd.CheckJoin()
	case v.External.Problem != "":
		return errors.New("the external control plane does not answer: " + v.External.Problem)
	}
	return nil
}

package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/etcd"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Status sums up a report, and adds what the repository and the kubeconfig know.
func (r *Report) Status(ctx context.Context, k kube.Kubeconfig) (api.ClusterStatus, error) {
	d, s := r.directory, r.status()
	var err error
	if s.Encryption.Git, err = d.Secrets().KeyTypes(); err != nil {
		return s, err
	}
	for _, m := range r.Input.Observed.Machines {
		running, answers := r.Input.Observed.Talos[m.Name]
		if !answers {
			continue
		}
		encryption, err := talos.EncryptionOf(running.Config)
		if err != nil {
			return s, fmt.Errorf("%s: %w", m.Name, err)
		}
		if encryption.Disk {
			s.Encryption.Disks++
		}
		if m.Mark.Pool == api.ControlPlanePool && s.Encryption.Etcd != "none" {
			s.Encryption.Etcd = encryption.Secrets
		}
	}
	s.DiskEncryption = s.MachinesConnected > 0 && s.Encryption.Disks == s.MachinesConnected
	for _, messages := range [][]string{s.Problems, s.Refusals, s.HealingStopped} {
		for i, message := range messages {
			messages[i] = d.Report.Mask(message)
		}
	}
	if err := r.addExposure(&s); err != nil {
		return s, err
	}
	r.addBackup(ctx, &s)
	s.Certificates = append(d.Identity.Authorities(), contextCertificates(k, d.Identity)...)
	return s, context.Cause(ctx)
}

// Unknown returns the status of a cluster that could not be looked at.
func Unknown(name, why string) api.ClusterStatus {
	problem, _, _ := strings.Cut(why, "\n")
	return api.ClusterStatus{
		APIVersion: api.GroupVersion, Kind: "Cluster", Metadata: api.Metadata{Name: name}, Phase: api.PhaseUnknown, Error: why, Problems: []string{problem},
		TalosVersions: []api.VersionCount{}, KubernetesVersions: []api.VersionCount{}, EtcdMembers: []api.EtcdMember{}, PendingReboots: []string{},
		Drift: []api.Step{}, Refusals: []string{}, PausedPools: []string{}, Encryption: api.Encryption{Git: []string{}}, Certificates: []api.Certificate{},
	}
}

func (r *Report) addBackup(ctx context.Context, s *api.ClusterStatus) {
	d, now := r.directory, time.Now()
	var err error
	if s.LastBackup, err = etcd.Last(ctx, d, now); err != nil {
		s.BackupProblem, _, _ = strings.Cut(d.Report.Mask(err.Error()), "\n")
	}
	if schedule := d.Cluster.EtcdBackup; schedule != nil {
		s.BackupInterval = schedule.Interval.String()
		s.BackupOverdue = err == nil && r.Input.Bootstrapped() && etcd.Overdue(schedule, s.LastBackup, now)
	}
}

// addExposure names those who can read secrets and should not.
func (r *Report) addExposure(s *api.ClusterStatus) error {
	remedy := "kubectl pools replace NODE... builds them anew without"
	for _, node := range r.Membership.Members() {
		if node.Machine == nil || !node.Machine.KeysAtProvider {
			continue
		}
		s.KeysAtProvider = append(s.KeysAtProvider, node.Name)
		if slices.ContainsFunc(r.Findings.Resolved[node.Name].Changes, func(c cluster.Change) bool { return c == cluster.ClearUserData }) {
			remedy = "kubectl pools apply --reboot takes them out"
		}
	}
	if len(s.KeysAtProvider) > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("the user data of %s holds the cluster's keys; %s, and kubectl pools secrets rotate-identity makes copies useless",
			strings.Join(s.KeysAtProvider, ", "), remedy))
	}
	readers, err := r.directory.Secrets().Readers()
	for _, reader := range readers {
		if len(reader.Unnamed) > 0 {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s is a recipient of %s, and %s does not say so; kubectl pools secrets rotate takes them off",
				reader.Recipient, strings.Join(reader.Unnamed, ", "), secrets.ConfigFile))
		}
	}
	return err
}

// contextCertificates returns those of the kubeconfig's contexts that trust the cluster's CA, in use or not:
// one that has expired is passed over in silence, and matters most.
func contextCertificates(k kube.Kubeconfig, identity *talos.Identity) (found []api.Certificate) {
	// Observing has read the file already.
	raw, _ := k.Loader.RawConfig()
	for _, name := range slices.Sorted(maps.Keys(raw.Contexts)) {
		entry, user := raw.Clusters[raw.Contexts[name].Cluster], raw.AuthInfos[raw.Contexts[name].AuthInfo]
		if entry != nil && user != nil && slices.Equal(entry.CertificateAuthorityData, identity.KubernetesCA()) {
			found = talos.AppendExpiry(found, "context "+name, user.ClientCertificateData)
		}
	}
	return found
}

func (r *Report) status() api.ClusterStatus {
	v, wanted := r.Input.Observed, r.Input.Cluster
	s := api.ClusterStatus{
		APIVersion: api.GroupVersion, Kind: "Cluster", Metadata: api.Metadata{Name: wanted.Name},
		KubernetesAPIReady: v.Kubernetes.Known, ProviderReady: r.live, ControlPlaneReady: r.controlPlaneProblem() == nil,
		MachinesTotal: len(v.Machines), MachinesConnected: len(v.Talos),
		TalosVersion: wanted.Talos.Version, KubernetesVersion: wanted.Kubernetes.Version,
		TalosVersions:      countVersions(r.Nodes, func(n api.NodeStatus) api.Version { return n.Talos }),
		KubernetesVersions: countVersions(r.Nodes, func(n api.NodeStatus) api.Version { return n.Kubernetes }),
		EtcdMembers:        []api.EtcdMember{}, PendingReboots: []string{}, PausedPools: []string{},
		Drift: r.steps, Refusals: append([]string{}, r.Refusals...), Operation: r.Input.Operation.Command,
		Problems: r.problems(), Available: wanted.ControlPlane.External && v.External.Problem == "",
	}
	if s.Operation == "" && v.Rotation.Phase != cluster.NotRotating {
		s.Operation = "secrets rotate-identity"
	}
	if r.live {
		s.HealingStopped = health.Assess(wanted, v).Stopped
	}
	for _, pool := range r.Pools {
		s.MachinesRequested += pool.Wanted
		s.MachinesHealthy += pool.Ready
		if pool.Paused {
			s.PausedPools = append(s.PausedPools, pool.Metadata.Name)
		}
		if pool.Metadata.Name == api.ControlPlanePool && pool.Ready < max(pool.Wanted, pool.Machines) {
			s.ControlPlaneReady = false
		}
	}
	for _, node := range r.Nodes {
		name, findings := node.Metadata.Name, r.Findings
		if _, answers := v.Talos[name]; answers && node.Pool == api.ControlPlanePool {
			s.Available = true
		}
		if findings.Configs[name].NeedsReboot || slices.ContainsFunc(findings.Resolved[name].Changes, func(c cluster.Change) bool { return c.Cost == cluster.Restart }) {
			s.PendingReboots = append(s.PendingReboots, name)
		}
	}
	for _, m := range v.Etcd.Members {
		s.EtcdMembers = append(s.EtcdMembers, api.EtcdMember{ID: fmt.Sprintf("%x", m.ID), Name: m.Name, Healthy: m.Healthy, Learner: m.Learner})
	}
	slices.SortFunc(s.EtcdMembers, func(a, b api.EtcdMember) int { return cmp.Compare(a.Name, b.Name) })
	s.Ready = len(s.Problems) == 0
	s.Phase = r.phase(s)
	return s
}

func (r *Report) problems() []string {
	v, problems := r.Input.Observed, []string{}
	if len(v.Machines) == 0 && !r.Input.Bootstrapped() {
		return []string{"the cluster has no machines; kubectl pools apply creates them"}
	}
	if !v.Kubernetes.Known {
		problems = append(problems, "Kubernetes does not answer: "+v.Kubernetes.Problem)
	}
	if err := r.controlPlaneProblem(); err != nil {
		problems = append(problems, err.Error())
	}
	for _, pool := range r.Pools {
		if pool.Machines < pool.Wanted {
			problems = append(problems, fmt.Sprintf("pool %s has %d of %d machines", pool.Metadata.Name, pool.Machines, pool.Wanted))
		}
	}
	for _, node := range r.Nodes {
		// A node that works is not to blame when Kubernetes does not.
		if _, answers := v.Talos[node.Metadata.Name]; node.Reason != "" && (v.Kubernetes.Known || !answers || v.Malfunction(node.Metadata.Name) != "") {
			problems = append(problems, node.Metadata.Name+": "+node.Reason)
		}
	}
	return problems
}

func (r *Report) phase(s api.ClusterStatus) api.Phase {
	switch in := r.Input; {
	case in.Operation.Restore != nil:
		return api.PhaseRestoring
	case !in.Bootstrapped() && s.MachinesTotal == 0 && s.Operation == "":
		return api.PhaseNotCreated
	case !in.Bootstrapped():
		return api.PhaseProvisioning
	case !s.KubernetesAPIReady:
		return api.PhaseUnavailable
	case s.Operation != "":
		return api.PhaseChanging
	case !s.Ready:
		return api.PhaseDegraded
	}
	return api.PhaseRunning
}

// controlPlaneProblem returns what is wrong with the control plane, as far as it is ours to know.
func (r *Report) controlPlaneProblem() error {
	switch v := r.Input.Observed; {
	case !r.Input.Cluster.ControlPlane.External:
		return v.Etcd.CheckJoin()
	case v.External.Problem != "":
		return errors.New("the external control plane does not answer: " + v.External.Problem)
	}
	return nil
}

func countVersions(nodes []api.NodeStatus, of func(api.NodeStatus) api.Version) []api.VersionCount {
	counts := map[api.Version]int{}
	for _, node := range nodes {
		if version := of(node); version != "" {
			counts[version]++
		}
	}
	list := []api.VersionCount{}
	for version, n := range counts {
		list = append(list, api.VersionCount{Version: version, Nodes: n})
	}
	slices.SortFunc(list, func(a, b api.VersionCount) int { return semver.Compare(string(a.Version), string(b.Version)) })
	return list
}

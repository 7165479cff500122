// Package plan decides what a run does. It does no I/O and reads no clock.
//
// It works in two passes. Enrol says which machines should exist. The caller has the provider price them and
// compares their configs, and Make turns all that into steps.
package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Input is the wanted and the observed state.
type Input struct {
	Cluster  *api.Cluster
	Observed *cluster.Observed
	// Snapshot is the record of the last run. It may be empty or stale.
	Snapshot  api.Snapshot
	Operation api.Operation
	Scope     Scope
	// Unmarked names the observed machines that have their mark only once they are adopted.
	Unmarked []string
	// Offline means that the repository may lag behind its remote.
	Offline         bool
	DeleteLocalData bool
	// AddressBlocks means that each pool has a block of static addresses.
	AddressBlocks bool
	// Supports returns why a Talos version cannot run a Kubernetes version.
	Supports func(talos, kubernetes api.Version) error
	// Upgradable returns why one Talos version cannot be installed over another.
	Upgradable func(from, to api.Version) error
}

// Scope limits a run. What lies outside is reported as pending.
type Scope struct {
	// Pools is empty for all.
	Pools []string
	// MembershipOnly leaves machines that stay as they are.
	MembershipOnly bool
	// Except are pools that another run is at work in.
	Except []string
	// Adopt names the nodes to take over. No pool is covered then.
	Adopt []string
	// Restore means that the run has the backup of the operation's restore at hand.
	Restore bool
}

// Covers reports whether the run may change the named pool.
func (in *Input) Covers(pool string) bool {
	if p := in.Cluster.Pool(pool); p != nil && p.Paused || len(in.Scope.Adopt) > 0 || slices.Contains(in.Scope.Except, pool) {
		return false
	}
	return len(in.Scope.Pools) == 0 || slices.Contains(in.Scope.Pools, pool)
}

// Bootstrapped reports whether anything shows that the cluster has had an etcd. A machine that cannot be
// seen shows nothing either way, and Make founds no cluster while there is one.
func (in *Input) Bootstrapped() bool {
	return in.isExternal() || in.Snapshot.Bootstrapped || in.Observed.Etcd.Known || in.Observed.Kubernetes.Known ||
		slices.ContainsFunc(in.Observed.Machines, func(m cluster.Machine) bool {
			return !m.Unfinished && m.Power != cluster.PowerUnknown
		})
}

// Findings are the answers to a Roster.
type Findings struct {
	// Resolved has every member, by name.
	Resolved map[string]cluster.Resolved
	Refusals []cluster.Refusal
	// Configs has the members whose machine config differs from the wanted one.
	Configs map[string]ConfigChange
	// Unhealthy has the config of each suspect, as far as it is known. A broken one that does not answer is taken to have the wanted one.
	Unhealthy map[string]cluster.Settings
	Addons    WantedAddons
}

// A ConfigChange is the difference between a node's machine config and the wanted one.
type ConfigChange struct {
	// Summary names the changed parts.
	Summary     string
	NeedsReboot bool
	// Settings has the wanted value of each changed place.
	Settings cluster.Settings
	// Rejected is the node's reason for not accepting the config.
	Rejected string
	// Fixed names the keys among the changes that cannot change on a live cluster.
	Fixed []string
	// Replacement names the keys among the changes that take effect only on a new machine.
	Replacement []string
	// Manifests means that Talos's own manifests change with it.
	Manifests bool
	// DisablesCoreDNS and EnablesCoreDNS mean that CoreDNS leaves or joins those manifests.
	DisablesCoreDNS, EnablesCoreDNS bool
	// Endpoint means that the API's URL changes.
	Endpoint bool
}

// A Plan is what a run does. It is carried out only if it has no refusals.
type Plan struct {
	// Waves run one after the other, and the steps of one wave at once.
	Waves    [][]Step
	Warnings []string
	Refusals []string
	// Postponed says why the cluster will not have converged after the steps, or is empty.
	Postponed string
	// Operation is what must be on record before the first step.
	Operation api.Operation
}

// Steps returns the steps in order.
func (p *Plan) Steps() []Step { return slices.Concat(p.Waves...) }

// A Step is one piece of work on one node.
type Step struct {
	api.Step
	Work Work
	// Want is unset for a step that only deletes.
	Want cluster.Resolved
	// Kubernetes holds the versions that the node's config has afterwards.
	Kubernetes cluster.Components
	// Settings are those of the node's pool, or the defaults if the pool is gone.
	Settings *api.Pool
	// Bootstrap marks the Join that starts etcd.
	Bootstrap bool
	// DeadMembers are taken out of etcd first, since it admits nobody while a voter is down.
	DeadMembers []string
	// Install has a Restart upgrade Talos, and PowerCycle has it go through the provider.
	Install, PowerCycle bool
	// Undrained lets a Restart of a broken control plane go ahead while Kubernetes is down, and QuorumLost while etcd is too.
	Undrained, QuorumLost bool
	// Witnesses are nodes that have the change already, and whose kubelets must be heard from first.
	Witnesses []string
	// Repair means that the node is broken, and the step may be what cures it.
	Repair bool
	// StartupTaint has a Join keep pods off the node until it has its pool's image.
	StartupTaint bool
	// Configure has an Adjust apply the machine config.
	Configure bool
	// PowerOff has a Rebuild cut the power of a node that is still not Ready, in place of a drain.
	PowerOff bool
	// Mark has an Adopt mark the machine.
	Mark bool
	// Fenced is the user's word that the machine is off.
	Fenced bool
	// RemoveCoreDNS has a SyncManifests delete Talos's CoreDNS.
	RemoveCoreDNS bool
	// Addon is what ApplyAddon and RemoveAddon work on.
	Addon cluster.Addon
}

// Work is the path through the node lifecycle that a step takes.
type Work int

// The kinds of work.
const (
	// Join creates, finishes or starts a machine, and waits until its Node is Ready.
	Join Work = iota
	// Adjust changes a node that stays in service.
	Adjust
	// Uncordon returns a node to service that a killed run was draining.
	Uncordon
	// Restart drains a node, restarts it and returns it to service.
	Restart
	// Rebuild is Leave, then Join.
	Rebuild
	// Leave drains a node and deletes it.
	Leave
	// Discard deletes a machine of a cluster that is being destroyed.
	Discard
	// Share has the provider mend what the machines share.
	Share
	// SyncManifests brings Talos's own manifests up to date, as one control plane has them.
	SyncManifests
	// Recover makes the first control plane, and starts its etcd from a backup.
	Recover
	// Reconnect brings a worker into a restored cluster.
	Reconnect
	// Adopt takes over a configured machine, and then is Adjust.
	Adopt
	// ApplyAddon installs or changes an add-on.
	ApplyAddon
	// RemoveAddon deletes an add-on's objects.
	RemoveAddon
)

// Disruptive reports whether the step takes a node out of service.
func (s Step) Disruptive() bool { return s.Work == Restart || s.Deletes() }

// Deletes reports whether the step deletes a machine.
func (s Step) Deletes() bool { return s.Work == Rebuild || s.Work == Leave || s.Work == Discard }

// NeedsConsent reports whether the user is asked first.
func (p *Plan) NeedsConsent() bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool {
		return s.Disruptive() || s.Action == api.Upgrade || s.Work == Recover || s.Work == RemoveAddon || s.RemoveCoreDNS || s.Work == Adopt || s.Work == Join && s.Want.Erases
	})
}

package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A drift is how a machine that stays differs from what is wanted, by what it takes to mend.
type drift struct {
	inPlace, restart, replacement []string
	// upgrade describes the change of Talos version or schematic.
	upgrade    string
	configure  bool
	powerCycle bool
	// reboot means that the changes which need one have been asked for.
	reboot bool
}

// staying returns the pool's machines that are neither new, temporary nor out of sight.
func staying(r PoolRoster) []Seat {
	return slices.DeleteFunc(slices.Clone(r.Members), func(s Seat) bool {
		return s.Kept() == nil || s.Surge || s.Machine.Power == cluster.PowerUnknown
	})
}

func (b *builder) driftOf(seat Seat) drift {
	d := drift{reboot: b.Reboot || slices.Contains(b.Operation.Reboots, seat.Name)}
	want := b.findings.Resolved[seat.Name]
	for _, change := range want.Changes {
		switch {
		case change.Cost == cluster.Replacement:
			d.replacement = append(d.replacement, change.Text)
		case seat.Machine.Power == cluster.Stopped:
			// Starting it makes the change.
		case change.Cost == cluster.InPlace:
			d.inPlace = append(d.inPlace, change.Text)
		default:
			d.restart, d.powerCycle = append(d.restart, change.Text), true
			if !change.Staged && !d.reboot {
				d.inPlace = append(d.inPlace, change.Text+" (pending a reboot)")
			}
		}
	}

	if keys := b.findings.Configs[seat.Name].Replacement; len(keys) > 0 {
		// Neither an update nor an upgrade may bring this config to the machine.
		d.replacement = append(d.replacement, "the change of "+strings.Join(keys, ", "))
		return d
	}

	version, schematic := b.installed(seat)
	switch {
	case version == "":
	case version != want.Image.Version:
		d.upgrade = fmt.Sprintf("Talos %s -> %s", version, want.Image.Version)
	case schematic != want.Image.Schematic:
		d.upgrade = fmt.Sprintf("Talos extensions or kernel_args (schematic %.8s -> %.8s)", schematic, want.Image.Schematic)
	}

	// An upgrade brings the config along, which the old Talos may not understand.
	if config, differs := b.findings.Configs[seat.Name]; differs && d.upgrade == "" {
		if config.NeedsReboot {
			d.restart = append(d.restart, config.Summary)
		} else {
			d.inPlace, d.configure = append(d.inPlace, config.Summary), true
		}
	}
	return d
}

// installed returns the Talos that a machine runs, or for one that is off, ran last.
func (b *builder) installed(seat Seat) (api.Version, string) {
	if talos, answers := b.Observed.Talos[seat.Name]; answers {
		return talos.Version, talos.Schematic
	}
	if recorded, _ := b.Recorded(seat.Name); seat.Machine != nil && recorded.UUID == seat.UUID && seat.Machine.Power == cluster.Stopped {
		return recorded.Talos, recorded.Schematic
	}
	return "", ""
}

func (b *builder) restarts(d drift) bool {
	return d.upgrade != "" || d.reboot && len(d.restart) > 0
}

// adjust makes the changes that keep nodes in service, and refuses those that cannot be made at all.
func (b *builder) adjust(r PoolRoster) {
	var steps []Step
	for _, seat := range staying(r) {
		d := b.driftOf(seat)
		b.refuseImmutable(seat, d)
		// Joining makes these changes too.
		if seat.Machine.Unfinished || seat.Machine.Power == cluster.Stopped || b.repaired[seat.Name] {
			continue
		}
		if d.configure && b.mayChange(seat, api.Update) && !b.mayConfigure(seat) {
			continue
		}
		if step, ok := b.adjustStep(seat, d); ok {
			steps = append(steps, step)
		}
	}
	if r.Pool.IsControlPlane() {
		b.batches(steps, 1)
	} else {
		b.provenBatches(steps, max(1, len(steps)))
	}
}

func (b *builder) adjustStep(seat Seat, d drift) (Step, bool) {
	node, registered := b.Observed.Kubernetes.Nodes[seat.Name]
	if registered {
		d.inPlace = append(d.inPlace, metadataChanges(cluster.WantedMetadata(b.Cluster, seat.Pool, seat.Machine.Zone), node)...)
	}
	if registered && seat.Pool.Autoscaling != nil && node.ProviderID == "" && !node.AwaitsCloud() {
		d.inPlace = append(d.inPlace, "set the provider id")
	}
	const uncordon = "lift the cordon of an earlier run"
	leftCordoned := node.OurCordon && !b.joined[seat.Name] && (!b.restarts(d) || b.Scope.MembershipOnly)
	switch {
	case len(d.inPlace) > 0 && b.mayChange(seat, api.Update):
		if leftCordoned {
			d.inPlace = append(d.inPlace, uncordon)
		}
		step := b.step(seat, api.Update, Adjust, strings.Join(d.inPlace, "; "))
		step.Configure = d.configure
		b.noteManifests(seat)
		return step, true
	case leftCordoned && b.mayResize(seat, api.Update):
		return b.step(seat, api.Update, Uncordon, uncordon), true
	}
	return Step{}, false
}

func (b *builder) refuseImmutable(seat Seat, d drift) {
	if len(d.replacement) > 0 && b.mayChange(seat, api.Replace) {
		b.refuse("%s: %s needs a new machine; undo that, or rebuild it with kubectl pools replace %s",
			seat.Name, strings.Join(d.replacement, "; "), seat.Pool.Name)
	}
	if rejected := b.findings.Configs[seat.Name].Rejected; rejected != "" && d.upgrade == "" && b.mayChange(seat, api.Update) {
		b.refuse("%s does not accept its machine config: %s", seat.Name, rejected)
	}
}

// checkClusterWideKeys ignores the scope and covers nodes that are being replaced, since new nodes would get these values.
func (b *builder) checkClusterWideKeys() {
	if b.isExternal() {
		// Workers follow what its owner changes.
		return
	}
	for _, seat := range b.roster.Members() {
		config := b.findings.Configs[seat.Name]
		for _, key := range config.Fixed {
			b.refuse("%s cannot change on a live cluster; undo that, or make a new cluster", key)
		}
		if !config.Endpoint || !seat.Pool.IsControlPlane() {
			continue
		}
		if seat.Kept() == nil || !b.mayChange(seat, api.Update) || !b.driftOf(seat).configure {
			b.refuse("the API's endpoint changes, which new nodes would rely on; make that change alone first, with kubectl pools apply")
		}
		b.warn("the endpoint of %s changes, and with it the issuer of service-account tokens; restart pods that fail to authenticate", seat.Name)
	}
}

// restart reboots and upgrades a pool's nodes within its budget.
func (b *builder) restart(r PoolRoster) {
	var steps []Step
	var waiting []string
	for _, seat := range b.weakestFirst(staying(r)) {
		d := b.driftOf(seat)
		if b.rebooted[seat.Name] {
			continue
		}
		if !b.restarts(d) {
			if len(d.restart) > 0 {
				waiting = append(waiting, fmt.Sprintf("%s (%s)", seat.Name, strings.Join(d.restart, "; ")))
			}
			continue
		}
		switch step, ok := b.restartStep(seat, d); {
		case ok && b.inService(seat):
			steps = append(steps, step)
			b.joined[seat.Name] = true
		case ok:
			// It is out of service anyway, so it costs no budget.
			b.wave(step)
			b.joined[seat.Name] = true
		}
	}
	if len(waiting) > 0 {
		b.awaitsReboot[r.Pool.Name] = true
		b.warn("pending until kubectl pools apply --reboot: %s", Shorten(waiting))
	}

	var down []string
	for _, seat := range r.Members {
		if !seat.Surge && !b.inService(seat) {
			down = append(down, seat.Name)
		}
	}
	if spare := budgetOf(r.Pool).inPlace() - len(down); spare > 0 {
		b.provenBatches(steps, spare)
	} else if len(steps) > 0 {
		b.refuse("pool %s has no node to spare within its rolling_update while %s is out of service; replace or remove it first", r.Pool.Name, Shorten(down))
	}
}

func (b *builder) restartStep(seat Seat, d drift) (Step, bool) {
	step := b.rebootStep(seat, d, b.drainTerms(seat))
	if !b.mayChange(seat, step.Action) || !b.mayDisrupt(seat) || !b.mayRestart(seat, d) {
		return Step{}, false
	}
	if why := b.Observed.Silent[seat.Name]; why != "" && !b.joined[seat.Name] {
		b.refuse("%s cannot restart, since its Talos API does not answer: %s; wait, or run kubectl pools replace %[1]s", seat.Name, why)
	}
	if seat.Pool.IsControlPlane() {
		b.checkRestart(seat)
		b.checkOtherControlPlanes(seat)
		b.noteRestartedControlPlane(seat, d)
	}
	return step, true
}

func (b *builder) rebootStep(seat Seat, d drift, drainTerms string) Step {
	action, reasons := api.Reboot, []string(nil)
	if d.upgrade != "" {
		action, reasons = api.Upgrade, []string{d.upgrade}
	}
	if d.reboot {
		reasons = append(reasons, d.restart...)
		if o := &b.plan.Operation; len(d.restart) > 0 && b.covered[seat.Pool.Name] && !slices.Contains(o.Reboots, seat.Name) {
			o.Reboots = append(o.Reboots, seat.Name)
		}
	}
	step := b.step(seat, action, Restart, fmt.Sprintf("%s and reboot for %s", drainTerms, strings.Join(reasons, "; ")))
	step.Install, step.PowerCycle, step.Repair = d.upgrade != "", d.powerCycle && d.reboot, b.IsBroken(seat)
	return step
}

func (b *builder) checkRestart(seat Seat) {
	if err := b.etcd.CheckRestart(seat.Name); err != nil {
		b.refuse("%s cannot restart: %v; have one or three healthy control planes first", seat.Name, err)
	}
}

func (b *builder) noteRestartedControlPlane(seat Seat, d drift) {
	b.plan.Operation.Manifests = b.plan.Operation.Manifests || d.upgrade != ""
	b.noteManifests(seat)
}

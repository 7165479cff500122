package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// WantedAddons are the provider's add-ons for the Kubernetes that runs now, and for that of cluster.yaml.
type WantedAddons struct{ Now, Upgraded []cluster.Addon }

// RunningKubernetes returns the version of the control plane, or the one that it will start with.
func (in *Input) RunningKubernetes() api.Version {
	return cmp.Or(in.apiVersion(), in.Cluster.Kubernetes.Version)
}

// IsAddon reports whether the step concerns an add-on, and no node.
func (s Step) IsAddon() bool { return s.Work == ApplyAddon || s.Work == RemoveAddon }

func addonStep(work Work, addon cluster.Addon, reason string) Step {
	return Step{Step: api.Step{Action: api.Update, Node: "addon/" + addon.Name, Reason: reason}, Work: work, Addon: addon, Settings: &api.Pool{}}
}

// addonSteps returns what it takes to have the wanted add-ons, and takes it as done.
func addonSteps(b *builder, wanted []cluster.Addon) []Step {
	var steps []Step
	for _, addon := range wanted {
		applied, exists := b.addons[addon.Name]
		var reason string
		switch {
		case addon.Refusal != "":
			b.refuse("%s", addon.Refusal)
			continue
		case !exists:
			reason = "install " + addon.Summary
		case applied.Hash == addon.Hash:
			continue
		case applied.Hash == "":
			reason = "finish applying " + addon.Summary
		case applied.Summary != addon.Summary:
			reason = fmt.Sprintf("%s -> %s", applied.Summary, addon.Summary)
		default:
			reason = "renew the credential, the cloud's settings or the manifests of " + addon.Summary
		}
		b.addons[addon.Name] = cluster.AppliedAddon{Summary: addon.Summary, Hash: addon.Hash}
		steps = append(steps, addonStep(ApplyAddon, addon, reason))
	}
	return steps
}

func mayChangeAddons(b *builder) bool {
	return b.bootstrapped && b.Observed.Addons.Known && !b.Scope.MembershipOnly && len(b.Scope.Pools) == 0
}

// addonsAwaitUpgrade reports whether the control plane is due for a new minor version, which no add-on may be ahead of.
func addonsAwaitUpgrade(b *builder) bool {
	return b.liveAPI != "" && cluster.Minor(b.liveAPI) < cluster.Minor(b.Cluster.Kubernetes.Version) &&
		!b.Cluster.ControlPlane.Paused
}

// prepareAddons comes before any change to nodes, since new ones rely on the add-ons.
func prepareAddons(b *builder) {
	b.addons = map[string]cluster.AppliedAddon{}
	if b.bootstrapped {
		maps.Copy(b.addons, b.Observed.Addons.Applied)
	}
	if !mayChangeAddons(b) {
		return
	}
	var due []cluster.Addon
	for _, addon := range b.findings.Addons.Now {
		_, exists := b.addons[addon.Name]
		if !exists || !addonsAwaitUpgrade(b) {
			due = append(due, addon)
		}
		if !exists && addon.InitializesNodes {
			warnOfUninitialized(b, addon)
		}
	}
	b.wave(addonSteps(b, due)...)
}

func warnOfUninitialized(b *builder, addon cluster.Addon) {
	var earlier []string
	for _, desired := range b.membership.Members() {
		node, registered := b.Observed.Kubernetes.Nodes[desired.Name]
		if registered && !node.AwaitsCloud() && desired.Kept() != nil {
			earlier = append(earlier, desired.Name)
		}
	}
	if len(earlier) > 0 {
		b.warn("%s initializes only Nodes that register from now on; run kubectl pools replace NODE... for those without a provider id among %s", addon.Name, Shorten(earlier))
	}
}

// warnOfDrainsToNowhere covers Nodes that are Ready and yet take no pods.
func warnOfDrainsToNowhere(b *builder) {
	var waiting []string
	for _, node := range b.membership.Members() {
		if b.Observed.Kubernetes.Nodes[node.Name].AwaitsCloud() {
			waiting = append(waiting, node.Name)
		}
	}
	if len(waiting) > 0 && slices.ContainsFunc(b.plan.Steps(), Step.Disruptive) {
		b.warn("the cloud controller has not initialized %s, so drained pods may find no node; repair it first", Shorten(waiting))
	}
}

// finishAddons follows the upgrade of Kubernetes.
func finishAddons(b *builder) {
	wanted := b.findings.Addons.Now
	if addonsAwaitUpgrade(b) {
		wanted = b.findings.Addons.Upgraded
	}
	switch {
	case !b.bootstrapped:
		// Beside the first control planes, since a pod network may need initialized Nodes to make them Ready.
		founding := slices.IndexFunc(b.plan.Waves, func(wave []Step) bool { return wave[0].Bootstrap })
		if steps := addonSteps(b, b.findings.Addons.Now); founding >= 0 {
			b.plan.Waves[founding] = append(b.plan.Waves[founding], steps...)
		}
	case mayChangeAddons(b):
		b.wave(addonSteps(b, wanted)...)
		for _, name := range unwantedAddons(b, wanted) {
			b.wave(addonStep(RemoveAddon, cluster.Addon{Name: name}, "delete its objects; what relies on it stops working"))
		}
	case b.Observed.Addons.Known:
		postponeAddons(b, wanted)
	case len(wanted) > 0 && b.Observed.Addons.Problem != "":
		b.warn("the add-ons are left as they are, since their records cannot be read: %s", b.Observed.Addons.Problem)
	}
}

func unwantedAddons(b *builder, wanted []cluster.Addon) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.addons)), func(name string) bool {
		return slices.ContainsFunc(wanted, func(addon cluster.Addon) bool { return addon.Name == name })
	})
}

func postponeAddons(b *builder, wanted []cluster.Addon) {
	makesNodes := slices.ContainsFunc(b.plan.Steps(), func(s Step) bool { return s.Action == api.Create || s.Action == api.Replace })
	var pending []string
	for _, addon := range wanted {
		applied, exists := b.addons[addon.Name]
		if !exists && addon.InitializesNodes && makesNodes {
			b.refuse("new nodes would take no pods without %s, which is not installed yet; run kubectl pools apply first", addon.Name)
		}
		if addon.Refusal != "" || applied.Hash != addon.Hash {
			pending = append(pending, addon.Name)
		}
	}
	pending = append(pending, unwantedAddons(b, wanted)...)
	if len(pending) > 0 {
		b.warn("add-ons pending until kubectl pools apply: %s", Shorten(pending))
	}
}

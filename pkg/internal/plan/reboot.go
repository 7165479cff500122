package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// choose notes each node's present boot, so that a repeated run reboots none twice.
func (r Reboot) choose(c *chooser) error {
	c.beginChore("reboot " + Shorten(r.Names))
	resumes := c.Operation.Command == c.Line()
	c.Operation.Boots = slices.Clone(c.Operation.Boots)
	for _, name := range r.Names {
		nodes, err := r.nodesOf(c, name)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			c.Scope.Nodes = append(c.Scope.Nodes, node.Name)
			same := func(boot api.Boot) bool { return boot.Name == node.Name }
			// A machine that is still unwell after a reset may be reset again.
			if resumes && slices.ContainsFunc(c.Operation.Boots, same) && (!r.Hard || !c.hasHung(node)) {
				continue
			}
			boot := api.Boot{Name: node.Name, UUID: node.UUID, Hard: r.Hard}
			if registered := c.Observed.Kubernetes.Nodes[node.Name]; registered.UUID == node.UUID {
				boot.ID = registered.BootID
			}
			c.Operation.Boots = append(slices.DeleteFunc(c.Operation.Boots, same), boot)
		}
	}
	return nil
}

func (r Reboot) nodesOf(c *chooser, name string) ([]DesiredNode, error) {
	occupied, membership := c.occupied()
	node, isNode := occupied[name]
	pool := name
	switch {
	case isNode && node.Machine == nil:
		return nil, hint.With(fmt.Errorf("%s has no machine", name), "kubectl pools apply makes one")
	case isNode:
		pool = node.Pool.Name
	case c.Cluster.Pool(name) == nil:
		return nil, Unknown("pool or node", name, append(PoolNames(c.Cluster), slices.Sorted(maps.Keys(occupied))...))
	case r.Hard:
		return nil, hint.With(fmt.Errorf("%s is a pool, and --hard is for single machines that hang", name), "name the nodes, or leave --hard out")
	}
	nodes := slices.DeleteFunc(membership.Members(), func(member DesiredNode) bool {
		return member.Machine == nil || isNode && member.Name != name || member.Pool.Name != pool
	})
	if isNode && len(nodes) == 0 {
		return nil, hint.With(fmt.Errorf("%s is due to be removed", name), "nothing was changed; raise the count of pool %s to keep it, or run kubectl pools apply to let it go", pool)
	}
	_, err := c.activePool(pool)
	return nodes, err
}

// hasHung reports whether nothing shows that a running machine carries load.
func (in *Input) hasHung(node DesiredNode) bool {
	return node.Machine.Power == cluster.Running && !in.Observed.Kubernetes.Nodes[node.Name].Ready &&
		(in.Observed.Kubernetes.Known || in.Observed.Silent[node.Name] != "")
}

// dueBoot returns the boot on record, and whether the node may still be in it.
func (in *Input) dueBoot(node DesiredNode) (api.Boot, bool) {
	i := slices.IndexFunc(in.Operation.Boots, func(boot api.Boot) bool { return boot.Name == node.Name && boot.UUID == node.UUID })
	if i < 0 {
		return api.Boot{}, false
	}
	boot := in.Operation.Boots[i]
	if !in.Observed.Kubernetes.Known || boot.ID == "" {
		return boot, in.Observed.Unhealthy(node.Machine) != ""
	}
	return boot, in.Observed.Kubernetes.Nodes[node.Name].BootID == boot.ID
}

func (Reboot) concerns(in *Input, m *cluster.Machine) bool {
	return slices.Contains(in.Scope.Nodes, m.Name)
}

func (r Reboot) plan(b *builder, nodes []DesiredNode) {
	due := map[string]api.Boot{}
	for _, node := range nodes {
		switch m := node.Machine; {
		case m.SitsOut():
			b.warn("%s is left out, since %s", node.Name, b.Observed.OutOfService(m))
		case r.Hard && m.IsListed():
			b.refuse("%s is a listed machine, whose power no provider controls; reset it by hand", node.Name)
		case r.Hard && m.Maintenance:
			b.refuse("%s could not be started again on %s, which is in maintenance; first run kubectl pools evacuate %[2]s", node.Name, m.Host)
		case m.Power == cluster.PowerUnknown:
			b.refuse("%s cannot be rebooted, since its state is unknown: %s; wait until it can be reached", node.Name, m.Problem)
		case (r.Hard && !m.Unfinished || checkSettled(b, node)) && m.Power == cluster.Running:
			if boot, is := b.dueBoot(node); is {
				due[node.Name] = boot
			}
		}
	}
	var hung []Step
	for _, node := range nodes {
		if boot, is := due[node.Name]; is && r.Hard && b.hasHung(node) && !b.etcd.IsHealthyVoter(node.Name) {
			hung = append(hung, resetStep(b, node, boot))
			if delete(due, node.Name); node.Pool.IsControlPlane() {
				b.etcd = b.etcd.With(node.Name)
			}
			b.joined[node.Name] = true
		}
	}
	// In one wave, since none of the control planes may be able to reach quorum alone.
	if started := startStopped(b, slices.DeleteFunc(slices.Clone(nodes), func(node DesiredNode) bool { return node.Machine.Maintenance })); len(started) > 0 {
		b.plan.Waves[0] = append(started, hung...)
	} else {
		b.wave(hung...)
	}
	liftCordons(b, slices.DeleteFunc(slices.Clone(nodes), func(node DesiredNode) bool { return due[node.Name].Name != "" }))
	for _, pool := range b.membership {
		roll(b, pool, func(node DesiredNode) (Step, bool) {
			if boot, is := due[node.Name]; is {
				return plainRebootStep(b, node, boot)
			}
			return Step{}, false
		})
	}
}

func plainRebootStep(b *builder, node DesiredNode, boot api.Boot) (Step, bool) {
	silence := b.Observed.Silent[node.Name]
	step := b.step(node, api.Reboot, RebootOnly, b.drainTerms(node)+" and reboot")
	step.Boot = boot
	switch {
	case boot.Hard && (b.hasHung(node) || !b.Observed.Kubernetes.Known && node.Pool.IsControlPlane()):
		step = resetStep(b, node, boot)
		step.QuorumLost = !b.etcd.Known
	case boot.Hard && b.Observed.Kubernetes.Known:
		step.Reason = b.drainTerms(node) + " if its kubelet still answers, and reset at the provider; its disks stay" + changesAtStart(b, node)
	case silence != "" && node.Machine.IsListed():
		b.refuse("%s cannot reboot, since its Talos API does not answer: %s; reset it by hand", node.Name, silence)
	case silence != "":
		b.refuse("%s cannot reboot, since its Talos API does not answer: %s; if it hangs, run kubectl pools reboot %[1]s --hard", node.Name, silence)
	case !b.mayDisrupt(node):
		return Step{}, false
	}
	if node.Pool.IsControlPlane() && !step.QuorumLost && (silence == "" || b.etcd.IsHealthyVoter(node.Name)) {
		b.checkRestart(node)
		b.checkOtherControlPlanes(node)
	}
	return step, true
}

// resetStep is for a node that cannot be drained.
func resetStep(b *builder, node DesiredNode, boot api.Boot) Step {
	step := b.step(node, api.Reboot, RebootOnly, "reset at the provider, with no drain (it is out of service); its disks stay"+changesAtStart(b, node))
	step.Boot, step.Undrained = boot, true
	return step
}

// changesAtStart completes the reason of a step in which the provider starts a machine, as cluster.yaml has it.
func changesAtStart(b *builder, node DesiredNode) (text string) {
	for _, change := range b.findings.Resolved[node.Name].Changes {
		if change.Cost != cluster.Replacement {
			text += "; " + change.Text
		}
	}
	return text
}

// liftCordons returns to service the nodes that a killed run has rebooted.
func liftCordons(b *builder, nodes []DesiredNode) {
	var steps []Step
	for _, node := range nodes {
		if b.Observed.Kubernetes.Nodes[node.Name].OurCordon && b.inService(node) && !b.joined[node.Name] {
			steps = append(steps, b.step(node, api.Update, Uncordon, "lift the cordon of an earlier run"))
		}
	}
	b.wave(steps...)
}

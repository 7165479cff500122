package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

const (
	talosOld, talosNow, talosNext api.Version = "v1.11.5", "v1.12.6", "v1.13.9"
	kubeOld, kubeNow, kubeNext    api.Version = "v1.32.9", "v1.33.4", "v1.34.3"
)

// A vm is the truth about a machine, of which a run may see only a part.
type vm struct {
	cluster.Machine
	talos cluster.Talos
	// silent is a Talos API that does not answer, notReady a broken kubelet, and sick a broken etcd.
	silent, notReady, sick bool
	changes                []cluster.Change
	config                 *plan.ConfigChange
	// settings are those of the config that it has.
	settings cluster.Settings
}

// A world is a cluster and its repository. Tests write "cp-01" for lab-controlplane-01 and "w-01" for lab-w-01.
type world struct {
	plan.Input
	vms                map[string]*vm
	nodes              map[string]*cluster.Node
	members            []cluster.Member
	foreign, unmarked  []string
	nameConflicts      []cluster.Machine
	refusals           []cluster.Refusal
	kubeDown, hadEtcd  bool
	machinesMadeToDate int
}

func poolName(short string) string {
	if short == "cp" {
		return api.ControlPlanePool
	}
	return short
}

func full(short string) string {
	pool, number, _ := strings.Cut(short, "-")
	return "lab-" + poolName(pool) + "-" + number
}

var shorten = strings.NewReplacer("lab-controlplane-", "cp-", "lab-", "").Replace

// unborn returns a cluster that is wanted and does not exist yet.
func unborn(controlPlanes, workers int) *world {
	w := &world{vms: map[string]*vm{}, nodes: map[string]*cluster.Node{}}
	w.Cluster = &api.Cluster{
		Name: "lab", Talos: api.Talos{Version: talosNow}, Kubernetes: api.Kubernetes{Version: kubeNow},
		Network:      api.Network{KubeAPIVIP: netip.MustParseAddr("192.0.2.5")},
		ControlPlane: newPool(api.ControlPlanePool, controlPlanes), Workers: api.Workers{newPool("w", workers)},
	}
	w.Operation.Pools = map[string]api.PoolOperation{}
	w.Supports = func(talos, kubernetes api.Version) error {
		if cluster.Minor(talos)-cluster.Minor(kubernetes) > 13-31 {
			return fmt.Errorf("version %s of Talos cannot run Kubernetes %s", talos, kubernetes)
		}
		return nil
	}
	w.Upgradable = func(from, to api.Version) error {
		if cluster.Minor(to) > cluster.Minor(from)+1 || cluster.Minor(to) < cluster.Minor(from)-1 {
			return fmt.Errorf("version %s of Talos cannot be installed over %s", to, from)
		}
		return nil
	}
	return w
}

// healthy returns a converged cluster with one worker pool, w.
func healthy(controlPlanes, workers int) *world {
	w := unborn(controlPlanes, workers)
	for _, pool := range w.Cluster.Pools() {
		w.populate(pool)
	}
	w.record()
	return w
}

func newPool(name string, count int) *api.Pool {
	return &api.Pool{Name: name, Count: count, Drain: api.DefaultDrain(), RollingUpdate: api.RollingUpdate{MaxSurge: api.Amount{Value: 1}}}
}

func (w *world) populate(pool *api.Pool) {
	for number := 1; number <= pool.Count; number++ {
		w.add(pool, number)
	}
}

func (w *world) addPool(name string, count int) {
	w.Cluster.Workers = append(w.Cluster.Workers, newPool(name, count))
	w.populate(w.pool(name))
}

// add makes a working node.
func (w *world) add(pool *api.Pool, number int) {
	m := w.make(pool, number, cluster.Talos{Version: talosNow, Kubernetes: cluster.ComponentsAt(kubeNow, pool)})
	m.Power, m.Unfinished = cluster.Running, false
	w.register(m, pool)
	if pool.IsControlPlane() {
		w.members, w.hadEtcd = append(w.members, cluster.Member{Name: m.Name}), true
	}
}

func (w *world) make(pool *api.Pool, number int, talos cluster.Talos) *vm {
	w.machinesMadeToDate++
	name := cluster.NodeName("lab", pool.Name, number)
	w.vms[name] = &vm{talos: talos, Machine: cluster.Machine{
		Ref:   cluster.Ref{Name: name, UUID: fmt.Sprint("uuid-", w.machinesMadeToDate), ProviderID: fmt.Sprint(100 + w.machinesMadeToDate)},
		Mark:  cluster.Mark{Owner: cluster.Owner{Cluster: "lab"}, Pool: pool.Name, Number: number},
		Power: cluster.Stopped, Unfinished: true,
	}}
	return w.vms[name]
}

func (w *world) register(m *vm, pool *api.Pool) {
	metadata := cluster.WantedMetadata(w.Cluster, pool, "")
	w.nodes[m.Name] = &cluster.Node{Name: m.Name, UUID: m.UUID, Kubelet: m.talos.Kubernetes.Kubelet, Metadata: metadata, Owned: metadata.Keys()}
}

// record writes the snapshot.
func (w *world) record() {
	s := api.Snapshot{Bootstrapped: w.hadEtcd}
	for _, name := range slices.Sorted(maps.Keys(w.vms)) {
		m := w.vms[name]
		entry, _ := w.Recorded(name)
		if entry.UUID != m.UUID {
			entry = api.SnapshotMachine{Name: name, Pool: m.Mark.Pool, Number: m.Mark.Number}
		}
		if m.Power != cluster.PowerUnknown {
			entry.UUID = m.UUID
		}
		if m.Power == cluster.Running && !m.silent {
			entry.Talos, entry.Schematic, entry.Kubernetes = m.talos.Version, m.talos.Schematic, m.talos.Kubernetes.Kubelet
		}
		earlier, _ := w.Recorded(name)
		entry.Fenced = earlier.Fenced || slices.ContainsFunc(w.Operation.Pools[m.Mark.Pool].Remove, func(t api.Target) bool {
			return t.Fenced && t.Name == name
		})
		s.Machines = append(s.Machines, entry)
	}
	w.Snapshot = s
}

func (w *world) pool(short string) *api.Pool     { return w.Cluster.Pool(poolName(short)) }
func (w *world) vm(short string) *vm             { return w.vms[full(short)] }
func (w *world) node(short string) *cluster.Node { return w.nodes[full(short)] }
func (w *world) scale(pool string, count int)    { w.pool(pool).Count = count }
func (w *world) stop(short string)               { w.vm(short).Power = cluster.Stopped }
func (w *world) lose(short string)               { delete(w.vms, full(short)) }
func (w *world) cordon(short string)             { w.node(short).OurCordon = true }
func (w *world) loseSnapshot()                   { w.Snapshot = api.Snapshot{} }

func (w *world) hostOffline(short string) {
	w.vm(short).Power, w.vm(short).Problem = cluster.PowerUnknown, "host pve2 is offline"
}

func (w *world) leaveEtcd(name string) {
	w.members = slices.DeleteFunc(w.members, func(m cluster.Member) bool { return m.Name == name })
}

// erase leaves no trace of a node but its entry in the snapshot.
func (w *world) erase(short string) {
	w.lose(short)
	delete(w.nodes, full(short))
	w.leaveEtcd(full(short))
}

// halfMake leaves a machine that has booted and joined nothing.
func (w *world) halfMake(short string, number int) *vm {
	pool := w.pool(short)
	m := w.make(pool, number, cluster.Talos{Version: talosNow, Kubernetes: cluster.ComponentsAt(kubeNow, pool)})
	m.Power = cluster.Running
	return m
}

func (w *world) budget(pool string, surge, unavailable int) {
	w.pool(pool).RollingUpdate = api.RollingUpdate{MaxSurge: api.Amount{Value: surge}, MaxUnavailable: api.Amount{Value: unavailable}}
}

func (w *world) each(pool string, do func(*vm)) {
	for _, name := range slices.Sorted(maps.Keys(w.vms)) {
		if m := w.vms[name]; m.Mark.Pool == poolName(pool) {
			do(m)
		}
	}
}

func (w *world) editOperation(pool string, edit func(*api.PoolOperation)) {
	operation := w.Operation.Pools[pool]
	edit(&operation)
	operation.Count = w.pool(pool).Count
	w.Operation.Pools[pool] = operation
}

// target names a machine as a command sees it.
func (w *world) target(m *vm) api.Target { return api.Target{Name: m.Name, UUID: w.observed(m).UUID} }

// remove does what the command does: it lowers the count and names the machine.
func (w *world) remove(short string, fenced bool) {
	m := w.vm(short)
	target := w.target(m)
	target.Fenced = fenced
	w.pool(m.Mark.Pool).Count--
	w.editOperation(m.Mark.Pool, func(o *api.PoolOperation) { o.Remove = append(o.Remove, target) })
}

func (w *world) replace(shorts ...string) {
	for _, short := range shorts {
		m := w.vm(short)
		w.editOperation(m.Mark.Pool, func(o *api.PoolOperation) { o.Replace = append(o.Replace, w.target(m)) })
	}
}

func (w *world) replacePool(pool string) { w.each(pool, func(m *vm) { w.replace(shorten(m.Name)) }) }

// standIn adds the temporary node of a replacement.
func (w *world) standIn(pool string, number int) {
	w.add(w.pool(pool), number)
	w.editOperation(poolName(pool), func(o *api.PoolOperation) {
		o.Surge = append(o.Surge, cluster.NodeName("lab", poolName(pool), number))
	})
}

func (w *world) votes(member cluster.Member) bool {
	m := w.vms[member.Name]
	return m != nil && m.Power == cluster.Running && !m.sick && !member.Learner
}

func (w *world) hasQuorum() bool {
	margin := 0
	for _, member := range w.members {
		if w.votes(member) {
			margin++
		} else if !member.Learner {
			margin--
		}
	}
	return margin > 0
}

func (w *world) kubernetesUp() bool { return w.hasQuorum() && !w.kubeDown }

func (w *world) ready(name string) bool {
	m, node := w.vms[name], w.nodes[name]
	return m != nil && node != nil && node.UUID == m.UUID && m.Power == cluster.Running && !m.notReady
}

// observed returns what the provider and the snapshot tell of a machine.
func (w *world) observed(m *vm) cluster.Machine {
	seen := m.Machine
	if m.Power == cluster.PowerUnknown {
		recorded, _ := w.Recorded(m.Name)
		seen.UUID, seen.Unfinished = recorded.UUID, false
	}
	return seen
}

func (w *world) observe() *plan.Input {
	o := &cluster.Observed{Talos: map[string]cluster.Talos{}, Silent: map[string]string{}}
	o.Foreign, o.NameConflicts, o.Unmarked = w.foreign, w.nameConflicts, w.unmarked
	for _, name := range slices.Sorted(maps.Keys(w.vms)) {
		m := w.vms[name]
		o.Machines = append(o.Machines, w.observed(m))
		if m.Power == cluster.Running && m.silent {
			o.Silent[name] = "timed out"
		} else if m.Power == cluster.Running {
			o.Talos[name] = m.talos
		}
	}
	o.Etcd.Known = w.hasQuorum()
	if o.Etcd.Known {
		for _, member := range w.members {
			member.Healthy = w.votes(cluster.Member{Name: member.Name})
			o.Etcd.Members = append(o.Etcd.Members, member)
		}
	}
	o.Kubernetes.Problem = "connection refused"
	if w.kubernetesUp() {
		o.Kubernetes = cluster.Kubernetes{Known: true, Nodes: map[string]cluster.Node{}}
		for name, node := range w.nodes {
			node.Ready = w.ready(name)
			o.Kubernetes.Nodes[name] = *node
		}
	}
	in := w.Input
	in.Observed = o
	return &in
}

// answer plays the provider and the nodes between the two passes.
func (w *world) answer(in *plan.Input, membership plan.Membership) plan.Findings {
	findings := plan.Findings{Resolved: map[string]cluster.Resolved{}, Configs: map[string]plan.ConfigChange{}, Refusals: w.refusals}
	findings.Unhealthy = map[string]cluster.Settings{}
	for _, node := range membership.Members() {
		resolved := cluster.Resolved{Summary: "on pve1", Spec: cluster.Spec{
			Name: node.Name, Pool: node.Pool, Existing: node.Kept(), Mark: cluster.Mark{Pool: node.Pool.Name, Number: node.Number},
			Image: cluster.Image{Version: cmp.Or(node.Pool.TalosVersion, w.Cluster.Talos.Version), Schematic: strings.Join(node.Pool.Extensions, "+")},
		}}
		if node.Kept() != nil {
			resolved.Changes = slices.Clone(w.vms[node.Name].changes)
		}
		findings.Resolved[node.Name] = resolved
		if _, answers := in.Observed.Talos[node.Name]; answers && w.vms[node.Name].config != nil {
			findings.Configs[node.Name] = *w.vms[node.Name].config
		}
	}
	for _, node := range slices.Concat(membership.Members(), membership[0].Leaving, membership[len(membership)-1].Leaving) {
		if in.IsSuspect(node) {
			m, settings := w.vms[node.Name], cluster.Settings{}
			maps.Copy(settings, m.settings)
			if m.silent && m.Power == cluster.Running && m.config != nil {
				maps.Copy(settings, m.config.Settings)
			}
			findings.Unhealthy[node.Name] = settings
		}
	}
	return findings
}

func (w *world) plan() (*plan.Plan, *plan.Input) {
	in := w.observe()
	membership := plan.NewMembership(in)
	return plan.Make(in, membership, w.answer(in, membership)), in
}

var workNames = map[plan.Work]string{
	plan.Join: "join", plan.Adjust: "adjust", plan.Uncordon: "uncordon", plan.Restart: "restart",
	plan.Rebuild: "rebuild", plan.Leave: "leave", plan.SyncManifests: "sync", plan.ApplyAddon: "apply", plan.RemoveAddon: "delete",
}

// outline writes the steps of one wave with commas between them, and waves with " > ".
func outline(p *plan.Plan) string {
	var waves []string
	for _, wave := range p.Waves {
		var steps []string
		for _, step := range wave {
			text := workNames[step.Work] + " " + step.Node
			if step.Action == api.Upgrade && step.Work == plan.Adjust {
				text = strings.Fields(step.Reason)[0] + " " + step.Node
			}
			for _, flag := range []struct {
				set  bool
				text string
			}{
				{step.Bootstrap, "bootstrap"}, {step.Install, "install"}, {step.PowerCycle, "power-cycle"}, {step.Fenced, "fenced"},
				{step.Undrained, "undrained"}, {len(step.Witnesses) > 0, "hear " + strings.Join(step.Witnesses, " ")},
				{len(step.DeadMembers) > 0, "drop " + strings.Join(step.DeadMembers, " ")},
				{(step.Work == plan.Join || step.Work == plan.Rebuild) && step.Kubernetes.Kubelet != kubeNow, string(step.Kubernetes.Kubelet)},
			} {
				if flag.set {
					text += " (" + flag.text + ")"
				}
			}
			steps = append(steps, text)
		}
		waves = append(waves, strings.Join(steps, ", "))
	}
	return shorten(strings.Join(waves, " > "))
}

package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A Membership says who belongs to each pool: the control plane, the workers in file order, then pools that
// cluster.yaml no longer has.
type Membership []PoolMembership

// A PoolMembership is one pool's part of a Membership.
type PoolMembership struct {
	Pool *api.Pool
	// Dropped means that the pool is no longer in cluster.yaml.
	Dropped bool
	// Unreplaced means that replacements on record lie outside the run's scope.
	Unreplaced bool
	// Block is a worker pool's block of addresses in a managed network.
	Block int
	// Members should exist, for good or for the time of a replacement.
	Members []DesiredNode
	// Leaving should not, in the order that they go.
	Leaving []DesiredNode
	// Operation is what a later run needs to come to the same membership.
	Operation api.PoolOperation
}

// A DesiredNode is a node that a pool should have, or should lose, with the machine that it has now.
type DesiredNode struct {
	Name   string
	Pool   *api.Pool
	Number int
	// Listed is a member's entry in its pool's machines. Such nodes have no number.
	Listed *api.Machine
	// Address is the static one that a member should have, or invalid with DHCP.
	Address netip.Addr
	// Machine is nil if there is none.
	Machine *cluster.Machine
	// UUID is that of the machine, or else of the one that was last here.
	UUID string
	// Replace means that Machine gives way to a new one.
	Replace bool
	// PowerOff means that it does so to be healed.
	PowerOff bool
	Surge    bool
	Fenced   bool
	// ForQuorum means that it is only started, as a temporary node, and goes once etcd is back.
	ForQuorum bool
}

// Kept returns the machine that stays, or nil if one must be made.
func (s DesiredNode) Kept() *cluster.Machine {
	if s.Replace {
		return nil
	}
	return s.Machine
}

// Members returns the members of all pools.
func (r Membership) Members() []DesiredNode {
	var all []DesiredNode
	for _, pool := range r {
		all = append(all, pool.Members...)
	}
	return all
}

// NewMembership returns the membership. Growing takes the lowest free numbers. Shrinking takes nodes already chosen,
// then those whose machine is gone, then one that a killed run was draining, then the highest numbers.
// In a pool that spans zones, those are the highest of the fullest zone.
func NewMembership(in *Input) Membership {
	named := namedNodes(in)
	nodes := occupiedNodes(in, named)
	var membership Membership
	for _, pool := range in.Cluster.Pools() {
		membership = append(membership, poolMembership(in, pool, nodes[pool.Name], named[pool.Name]))
		delete(nodes, pool.Name)
		delete(named, pool.Name)
	}
	others := slices.AppendSeq(slices.Collect(maps.Keys(nodes)), maps.Keys(named))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(others))) {
		dropped := poolMembership(in, in.settings(name), nodes[name], named[name])
		dropped.Dropped = true
		membership = append(membership, dropped)
	}
	assignAddresses(in, membership)
	return membership
}

// settings returns a pool as cluster.yaml has it, or else with no machines and its last settings.
func (in *Input) settings(name string) *api.Pool {
	if pool := in.Cluster.Pool(name); pool != nil {
		return pool
	}
	last, recorded := in.Snapshot.Pools[name]
	if !recorded {
		last.Drain = api.DefaultDrain()
	}
	return &api.Pool{Name: name, Drain: last.Drain, RollingUpdate: last.RollingUpdate, LocalData: last.LocalData, Protect: last.Protect}
}

// occupiedNodes returns, by pool and number, the machines and the traces of machines that are gone.
func occupiedNodes(in *Input, named map[string]map[string]DesiredNode) map[string]map[int]DesiredNode {
	nodes := map[string]map[int]DesiredNode{}
	occupy := func(pool string, desired DesiredNode) {
		if nodes[pool] == nil {
			nodes[pool] = map[int]DesiredNode{}
		}
		if _, taken := nodes[pool][desired.Number]; !taken && desired.Number > 0 {
			nodes[pool][desired.Number] = desired
		}
	}
	listed := map[string]bool{}
	for _, pool := range in.Cluster.Pools() {
		for _, m := range pool.Machines {
			listed[m.NodeName()] = true
		}
	}
	for _, pool := range named {
		for name := range pool {
			listed[name] = true
		}
	}
	machines := in.machinesByName()
	trace := func(pool, name, uuid string) {
		// A listed machine may have any name, also one that looks numbered.
		if listed[name] || machines[name] != nil {
			return
		}
		// A Node's label may be from before its pool was renamed.
		if mark, found := MarkFor(in.Cluster, name); found && (in.Cluster.Pool(pool) == nil || numberOf(in.Cluster, pool, name) == 0) {
			pool = mark.Pool
		}
		occupy(pool, DesiredNode{Name: name, Number: numberOf(in.Cluster, pool, name), UUID: uuid})
	}
	for i := range in.Observed.Machines {
		m := &in.Observed.Machines[i]
		occupy(m.Mark.Pool, DesiredNode{Name: m.Name, Number: m.Mark.Number, Machine: m, UUID: m.UUID})
	}
	for _, node := range in.Observed.Kubernetes.Nodes {
		if pool := node.Metadata.Labels[cluster.PoolLabel]; pool != "" {
			trace(pool, node.Name, node.UUID)
		}
	}
	for _, member := range in.Observed.Etcd.Members {
		trace(api.ControlPlanePool, member.Name, "")
	}
	for pool, operation := range in.Operation.Pools {
		for _, target := range operation.Replace {
			trace(pool, target.Name, target.UUID)
		}
	}
	for _, m := range in.Snapshot.Machines {
		if !m.Fenced {
			trace(m.Pool, m.Name, m.UUID)
		}
	}
	return nodes
}

func (in *Input) nameOf(pool *api.Pool, number int) string {
	return cluster.ShortNodeName(in.Cluster.Name, cluster.MarkedAs(in.Cluster.Name, pool), number, pool.HostnameLengthLimit)
}

// numberOf returns the number in the name of a pool's node, or 0 if it is no such name.
func numberOf(c *api.Cluster, pool, name string) int {
	if settings := c.Pool(pool); settings != nil {
		pool = cluster.MarkedAs(c.Name, settings)
	}
	return cluster.NumberOf(c.Name, pool, name)
}

func poolMembership(in *Input, pool *api.Pool, occupied map[int]DesiredNode, named map[string]DesiredNode) PoolMembership {
	before, count := in.earlierChoices(pool), numbered(pool)
	r := PoolMembership{Pool: pool}

	var surge []DesiredNode
	for _, number := range slices.Sorted(maps.Keys(occupied)) {
		node := occupied[number]
		node.Pool = pool
		removal, chosen := before.remove.find(node)
		replacement, replaced := before.replace.find(node)
		node.Replace = replaced && node.Machine != nil && in.Scope.replaces(node.Name)
		r.Unreplaced = r.Unreplaced || replaced && node.Machine != nil && !node.Replace && !chosen
		node.PowerOff = node.Replace && replacement.PowerOff && !in.Observed.Kubernetes.Nodes[node.Name].Ready
		node.Fenced = removal.Fenced || in.fenced(node)
		switch {
		case chosen || node.Fenced:
			r.Leaving = append(r.Leaving, node)
		case before.surge[node.Name]:
			node.Surge, node.Replace = true, false
			surge = append(surge, node)
		default:
			r.Members = append(r.Members, node)
		}
	}
	slices.Reverse(r.Leaving)
	from := countMachines(r.Members) + countMachines(r.Leaving) + countMachines(slices.Collect(maps.Values(named)))

	if surplus := len(r.Members) - count; surplus > 0 {
		crowd := crowding(in, pool, r.Members)
		slices.SortFunc(r.Members, func(a, b DesiredNode) int {
			return cmp.Or(cmp.Compare(removalRank(in, a), removalRank(in, b)), cmp.Compare(crowd[b.Number], crowd[a.Number]), cmp.Compare(b.Number, a.Number))
		})
		r.Leaving = append(r.Leaving, r.Members[:surplus]...)
		r.Members = r.Members[surplus:]
	}
	number := 0
	nextNode := func() DesiredNode {
		for number++; occupied[number].Name != ""; {
			number++
		}
		return DesiredNode{Name: in.nameOf(pool, number), Pool: pool, Number: number}
	}
	for len(r.Members) < count {
		r.Members = append(r.Members, nextNode())
	}
	slices.SortFunc(r.Members, func(a, b DesiredNode) int { return cmp.Compare(a.Number, b.Number) })

	needed := surgeNeeded(in, pool, r.Members)
	if r.Unreplaced {
		needed = max(needed, len(surge))
	}
	for len(surge) < needed {
		node := nextNode()
		node.Surge = true
		surge = append(surge, node)
	}
	r.Members = append(r.Members, surge[:needed]...)
	r.Leaving = append(r.Leaving, surge[needed:]...)

	for i, node := range r.Members {
		r.Members[i].Pool = pool.For(node.Name)
	}
	listedMembership(in, &r, before, named)
	r.Operation = poolOperation(in, r, before, from)
	if pool.IsControlPlane() && !in.Observed.Etcd.Known && in.Bootstrapped() && in.Operation.Restore == nil && !in.Scope.MembershipOnly {
		r.keepForQuorum()
	}
	return r
}

// keepForQuorum has the control planes that are off and due to go started first, since etcd may not come back without them.
func (r *PoolMembership) keepForQuorum() {
	isOff := func(node DesiredNode) bool {
		return node.Machine != nil && node.Machine.Power == cluster.Stopped && !node.Fenced && !node.Machine.Maintenance
	}
	kept := func(node DesiredNode) DesiredNode {
		node.ForQuorum, node.Surge, node.Replace = true, true, false
		return node
	}
	for i, node := range r.Members {
		if node.Replace && isOff(node) {
			r.Members[i] = kept(node)
		}
	}
	for _, node := range r.Leaving {
		if isOff(node) {
			r.Members = append(r.Members, kept(node))
		}
	}
	r.Leaving = slices.DeleteFunc(r.Leaving, isOff)
}

// The ranks of nodes when a pool shrinks. Mere traces go first, so that a stale snapshot costs no machine.
const (
	rankTrace = iota
	rankDraining
	rankOther
)

func removalRank(in *Input, node DesiredNode) int {
	switch {
	case node.Machine == nil:
		return rankTrace
	case in.Observed.Kubernetes.Nodes[node.Name].OurCordon && !node.Machine.Maintenance:
		return rankDraining
	}
	return rankOther
}

// crowding returns, by number, how many nodes a member's zone has left when its turn comes. Members are in the order of
// their numbers. It goes by Host, since a snapshot records no other place.
func crowding(in *Input, pool *api.Pool, members []DesiredNode) map[int]int {
	if !pool.SpansZones() {
		return nil
	}
	crowd, inZone := map[int]int{}, map[string]int{}
	for _, node := range members {
		if removalRank(in, node) == rankOther {
			inZone[node.Machine.Host]++
			crowd[node.Number] = inZone[node.Machine.Host]
		}
	}
	return crowd
}

// surgeNeeded counts only nodes that serve: replacing the others takes no capacity away.
func surgeNeeded(in *Input, pool *api.Pool, members []DesiredNode) int {
	serving := 0
	for _, node := range members {
		if node.Replace && in.serves(node) {
			serving++
		}
	}
	return min(budgetOf(pool).surge, serving)
}

// serves reports whether the cluster would miss the node's machine, even if something is wrong with it:
// a control plane that votes in etcd, or a worker whose Node is Ready.
func (in *Input) serves(desired DesiredNode) bool {
	if desired.Machine == nil || desired.Machine.Power != cluster.Running || !in.Observed.Kubernetes.Known {
		return false
	}
	if desired.Pool.IsControlPlane() {
		return in.Observed.Etcd.IsHealthyVoter(desired.Name)
	}
	node := in.Observed.Kubernetes.Nodes[desired.Name]
	return node.Ready && node.UUID == desired.UUID
}

// fenced reports whether an earlier run gave the node's machine up while its host was offline, when its UUID
// may not have been known.
func (in *Input) fenced(node DesiredNode) bool {
	recorded, _ := in.Recorded(node.Name)
	return recorded.Fenced && (recorded.UUID == node.UUID || recorded.UUID == "")
}

// Recorded returns the snapshot's entry of that name.
func (in *Input) Recorded(name string) (api.SnapshotMachine, bool) {
	i, found := slices.BinarySearchFunc(in.Snapshot.Machines, name, func(m api.SnapshotMachine, name string) int {
		return cmp.Compare(m.Name, name)
	})
	if !found {
		return api.SnapshotMachine{}, false
	}
	return in.Snapshot.Machines[i], true
}

func countMachines(nodes []DesiredNode) int {
	n := 0
	for _, node := range nodes {
		if node.Machine != nil {
			n++
		}
	}
	return n
}

package plan

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A Roster says who belongs to each pool: the control plane, the workers in file order, then pools that
// cluster.yaml no longer has.
type Roster []PoolRoster

// A PoolRoster is one pool's part of a Roster.
type PoolRoster struct {
	Pool *api.Pool
	// Dropped means that the pool is no longer in cluster.yaml.
	Dropped bool
	// Unreplaced means that replacements on record lie outside the run's scope.
	Unreplaced bool
	// Block is a worker pool's block of addresses in a managed network.
	Block int
	// Members should exist, for good or for the time of a replacement.
	Members []Seat
	// Leaving should not, in the order that they go.
	Leaving []Seat
	// Operation is what a later run needs to come to the same roster.
	Operation api.PoolOperation
}

// A Seat is one number of a pool.
type Seat struct {
	Name   string
	Pool   *api.Pool
	Number int
	// Listed is a member's entry in its pool's machines. Such seats have no number.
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
}

// Kept returns the machine that goes on filling the seat, or nil if one must be made.
func (s Seat) Kept() *cluster.Machine {
	if s.Replace {
		return nil
	}
	return s.Machine
}

// Members returns the members of all pools.
func (r Roster) Members() []Seat {
	var all []Seat
	for _, pool := range r {
		all = append(all, pool.Members...)
	}
	return all
}

// Enrol returns the roster. Growing takes the lowest free numbers. Shrinking takes nodes already chosen,
// then those whose machine is gone, then one that a killed run was draining, then the highest numbers.
func Enrol(in *Input) Roster {
	named := namedSeats(in)
	seats := occupiedSeats(in, named)
	var roster Roster
	for _, pool := range in.Cluster.Pools() {
		roster = append(roster, enrolPool(in, pool, seats[pool.Name], named[pool.Name]))
		delete(seats, pool.Name)
		delete(named, pool.Name)
	}
	others := slices.AppendSeq(slices.Collect(maps.Keys(seats)), maps.Keys(named))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(others))) {
		dropped := enrolPool(in, in.settings(name), seats[name], named[name])
		dropped.Dropped = true
		roster = append(roster, dropped)
	}
	assignAddresses(in, roster)
	return roster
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

// occupiedSeats returns, by pool and number, the machines and the traces of machines that are gone.
func occupiedSeats(in *Input, named map[string]map[string]Seat) map[string]map[int]Seat {
	seats := map[string]map[int]Seat{}
	occupy := func(pool string, seat Seat) {
		if seats[pool] == nil {
			seats[pool] = map[int]Seat{}
		}
		if _, taken := seats[pool][seat.Number]; !taken && seat.Number > 0 {
			seats[pool][seat.Number] = seat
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
	trace := func(pool, name, uuid string) {
		// A listed machine may have any name, also one that looks numbered.
		if !listed[name] {
			occupy(pool, Seat{Name: name, Number: numberOf(in.Cluster.Name, pool, name), UUID: uuid})
		}
	}
	for i := range in.Observed.Machines {
		m := &in.Observed.Machines[i]
		occupy(m.Mark.Pool, Seat{Name: m.Name, Number: m.Mark.Number, Machine: m, UUID: m.UUID})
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
	return seats
}

func (in *Input) nameOf(pool *api.Pool, number int) string {
	return cluster.ShortNodeName(in.Cluster.Name, pool.Name, number, pool.HostnameLengthLimit)
}

// numberOf returns the number in the name of a pool's node, or 0 if it is no such name.
func numberOf(clusterName, pool, name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	if cluster.ShortNodeName(clusterName, pool, number, len(name)) != name {
		return 0
	}
	return number
}

func enrolPool(in *Input, pool *api.Pool, occupied map[int]Seat, named map[string]Seat) PoolRoster {
	before, count := in.earlierChoices(pool), numbered(pool)
	r := PoolRoster{Pool: pool}

	var surge []Seat
	for _, number := range slices.Sorted(maps.Keys(occupied)) {
		seat := occupied[number]
		seat.Pool = pool
		removal, chosen := before.remove.find(seat)
		replacement, replaced := before.replace.find(seat)
		seat.Replace = replaced && seat.Machine != nil && in.Scope.replaces(seat.Name)
		r.Unreplaced = r.Unreplaced || replaced && seat.Machine != nil && !seat.Replace && !chosen
		seat.PowerOff = seat.Replace && replacement.PowerOff && !in.Observed.Kubernetes.Nodes[seat.Name].Ready
		seat.Fenced = removal.Fenced || in.fenced(seat)
		switch {
		case chosen || seat.Fenced:
			r.Leaving = append(r.Leaving, seat)
		case before.surge[seat.Name]:
			seat.Surge, seat.Replace = true, false
			surge = append(surge, seat)
		default:
			r.Members = append(r.Members, seat)
		}
	}
	slices.Reverse(r.Leaving)
	from := countMachines(r.Members) + countMachines(r.Leaving) + countMachines(slices.Collect(maps.Values(named)))

	if surplus := len(r.Members) - count; surplus > 0 {
		slices.SortFunc(r.Members, func(a, b Seat) int { return removalOrder(in, a, b) })
		r.Leaving = append(r.Leaving, r.Members[:surplus]...)
		r.Members = r.Members[surplus:]
	}
	number := 0
	nextSeat := func() Seat {
		for number++; occupied[number].Name != ""; {
			number++
		}
		return Seat{Name: in.nameOf(pool, number), Pool: pool, Number: number}
	}
	for len(r.Members) < count {
		r.Members = append(r.Members, nextSeat())
	}
	slices.SortFunc(r.Members, func(a, b Seat) int { return cmp.Compare(a.Number, b.Number) })

	needed := surgeNeeded(in, pool, r.Members)
	if r.Unreplaced {
		needed = max(needed, len(surge))
	}
	for len(surge) < needed {
		seat := nextSeat()
		seat.Surge = true
		surge = append(surge, seat)
	}
	r.Members = append(r.Members, surge[:needed]...)
	r.Leaving = append(r.Leaving, surge[needed:]...)

	enrolListed(in, &r, before, named)
	r.Operation = poolOperation(in, r, before, from)
	return r
}

// removalOrder puts mere traces first, so that a stale snapshot costs no machine.
func removalOrder(in *Input, a, b Seat) int {
	rank := func(s Seat) int {
		switch {
		case s.Machine == nil:
			return 0
		case in.Observed.Kubernetes.Nodes[s.Name].OurCordon:
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Number, a.Number))
}

// surgeNeeded counts only nodes that serve: replacing the others takes no capacity away.
func surgeNeeded(in *Input, pool *api.Pool, members []Seat) int {
	serving := 0
	for _, seat := range members {
		if seat.Replace && in.serves(seat) {
			serving++
		}
	}
	return min(budgetOf(pool).surge, serving)
}

// serves reports whether the cluster would miss the seat's machine, even if something is wrong with it:
// a control plane that votes in etcd, or a worker whose Node is Ready.
func (in *Input) serves(seat Seat) bool {
	if seat.Machine == nil || seat.Machine.Power != cluster.Running || !in.Observed.Kubernetes.Known {
		return false
	}
	if seat.Pool.IsControlPlane() {
		return in.Observed.Etcd.IsHealthyVoter(seat.Name)
	}
	node := in.Observed.Kubernetes.Nodes[seat.Name]
	return node.Ready && node.UUID == seat.UUID
}

// fenced reports whether an earlier run gave the seat's machine up while its host was offline, when its UUID
// may not have been known.
func (in *Input) fenced(seat Seat) bool {
	recorded, _ := in.Recorded(seat.Name)
	return recorded.Fenced && (recorded.UUID == seat.UUID || recorded.UUID == "")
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

func countMachines(seats []Seat) int {
	n := 0
	for _, seat := range seats {
		if seat.Machine != nil {
			n++
		}
	}
	return n
}

package plan

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/health"
)

// A Command is a request, with the flags that every kind of request takes.
type Command struct {
	Request Request
	// Words are the command line without what does not change its meaning. Repeating an unfinished one resumes it.
	Words           []string
	Message         string
	DeleteLocalData bool
	// Offline means that the repository may lag behind its remote.
	Offline bool
}

// Line returns the command as commits and the operation keep it.
func (c Command) Line() string { return strings.Join(c.Words, " ") }

// A Request is what a command asks for beyond cluster.yaml. It is one of the types below, or an [Autoscale].
type Request interface {
	// choose settles the run's scope and operation, once the cluster has been observed.
	choose(c *chooser) error
}

// An earlyRequest also has a part that needs no look at the cluster, and so fails early.
type earlyRequest interface{ begin(c *chooser) error }

// Apply makes the machines match cluster.yaml.
type Apply struct {
	// Pools is empty for all.
	Pools  []string
	Reboot bool
	// Expected is a saved plan, whose steps the run must have.
	Expected *api.Plan
	// FromSnapshot plans against the snapshot, with no key and no network.
	FromSnapshot bool
}

// Rollback applies the cluster.yaml of an earlier revision.
type Rollback struct {
	Revision string
	Reboot   bool
}

// Scale changes the counts of pools.
type Scale struct{ Resizes []Resize }

// A Resize is one argument of scale.
type Resize struct {
	Pool     string
	Count    int
	Relative bool
}

// Remove deletes nodes, and lowers their pools' counts.
type Remove struct {
	Nodes []string
	// Fenced is the user's word that a machine which cannot be reached is off.
	Fenced bool
}

// Replace rebuilds nodes or whole pools.
type Replace struct{ Names []string }

// Reboot restarts nodes or whole pools, and changes nothing.
type Reboot struct {
	Names []string
	// Hard has the provider cut the power.
	Hard bool
}

// Rename gives a pool another name.
type Rename struct{ From, To string }

// Evacuate puts a host in maintenance, or with Undo takes it out.
type Evacuate struct {
	Host string
	Undo bool
}

// Heal replaces unhealthy nodes, if they still are.
type Heal struct{ Cases []health.Case }

// Adopt takes machines over, in a run that does nothing else.
type Adopt struct{ Nodes []string }

// Restore rebuilds the control planes from a backup.
type Restore struct {
	File   string
	Fenced bool
	// Force lets it discard an etcd that works. It is never put on record.
	Force bool
}

// Rotate replaces the keys of the identity, or goes on with that.
type Rotate struct {
	// Leaving is a recipient who is to read nothing from now on, or empty. Reads means that they still can.
	Leaving string
	Reads   bool
}

// Destroy deletes every machine.
type Destroy struct{}

// Is reports whether a request is of one kind.
func Is[R Request](request Request) bool {
	_, is := request.(R)
	return is
}

// FromSnapshot reports whether the snapshot stands in for the cluster.
func (c Command) FromSnapshot() bool {
	apply, _ := c.Request.(Apply)
	return apply.FromSnapshot
}

// GivesUpNodes reports whether the request is done with some node, and so does not wait for one that is restarting.
func (c Command) GivesUpNodes() bool {
	switch request := c.Request.(type) {
	case Remove, Replace, Heal, Autoscale, Restore, Destroy:
		return true
	case Reboot:
		return request.Hard
	}
	return false
}

func (a Apply) begin(c *chooser) error {
	for _, name := range a.Pools {
		// A pool that has left the file is known by its machines.
		if !slices.ContainsFunc(c.Snapshot.Machines, func(m api.SnapshotMachine) bool { return m.Pool == name }) || c.Cluster.Pool(name) != nil {
			if _, err := c.activePool(name); err != nil {
				return err
			}
		}
		c.Scope.Pools = append(c.Scope.Pools, name)
	}
	return nil
}

func (a Apply) choose(c *chooser) error {
	c.Reboot = a.Reboot
	return nil
}

func (r Rollback) choose(c *chooser) error {
	c.Reboot, c.Subject = r.Reboot, "finish rollback"
	if c.RolledBackTo != "" {
		c.Subject = "roll back to " + c.RolledBackTo
	}
	return nil
}

func (a Adopt) choose(c *chooser) error {
	c.Scope, c.Subject = Scope{Adopt: a.Nodes, MembershipOnly: true}, "adopt "+Shorten(a.Nodes)
	return nil
}

func (Destroy) choose(c *chooser) error {
	// To destroy a whole cluster is to ask for that.
	c.DeleteLocalData = c.DeleteLocalData || !c.isExternal()
	return nil
}

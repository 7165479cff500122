package cluster

import "github.com/kubectl-pools/kubectl-pools/pkg/api"

// The state files, from the cluster directory.
const (
	SnapshotFile  = "state/snapshot.yaml"
	OperationFile = "state/operation.yaml"
)

// A Run is what one of our commits says of the command that made it. The zero Run stands for none.
type Run struct {
	Hash, Command string
	// Revision is the commit whose cluster.yaml it went by.
	Revision string
	// Result is unfinished in the commit before the first change, and empty if the command changes no machine.
	Result api.Result
	// Destroy and Pause tell the command. Resuming a pool counts as Pause.
	Destroy, Pause bool
}

// Converges reports whether the commit is an intent or a result, each of which writes or deletes the operation.
func (r Run) Converges() bool { return r.Result != "" }

// Destroyed reports whether the run has left no cluster.
func (r Run) Destroyed() bool { return r.Destroy && r.Result == api.Converged }

// History is what git adds to the state files.
type History struct {
	// LastRun is the newest intent or result. It is read only if there is an operation.
	LastRun Run
	// Latest is the newest commit that says which cluster.yaml was in force. It is read only for watch.
	Latest Run
	// StaleOperation means that the operation's file is not the one that LastRun left.
	StaleOperation bool
	// Destroying means that the operation is that of destroy.
	Destroying bool
}

// MachinesOf returns a snapshot's machines, all taken to run.
func MachinesOf(s api.Snapshot) []Machine {
	var machines []Machine
	for _, m := range s.Machines {
		machines = append(machines, Machine{
			Ref:  Ref{Name: m.Name, UUID: m.UUID, ProviderID: m.ProviderID},
			Mark: Mark{Owner: Owner{Cluster: s.Cluster, Identity: s.Identity}, Pool: m.Pool, Number: m.Number, Contract: m.Contract},
			Host: m.Host, Power: Running, Address: m.Address, Public: m.PublicAddress, Unfinished: !s.Bootstrapped,
			Size: Size{Flavor: m.Flavor, Cores: m.Cores, Memory: m.Memory, Disk: m.Disk}, DataDisks: m.DataDisks.Split(),
		})
		if m.Static {
			machines[len(machines)-1].Mark.Address = m.Address
		}
	}
	return machines
}

package cluster

import "github.com/kubectl-pools/kubectl-pools/pkg/api"

// A Scenario is a run, or an outage, as far as pods can tell.
type Scenario struct {
	// Waves happen one after the other, and the moves of one wave at once.
	Waves [][]Move
	// Owned has, by Node, the keys of what we put there. The rest is somebody else's.
	Owned map[string]Keys
}

// A Move is what happens to one node.
type Move struct {
	Node    string
	Absence Absence
	// KeepsPods means that the node is away undrained, and its pods start there again.
	KeepsPods bool
	// Becomes is the node at the end of the wave, or nil if it is as before.
	Becomes *Shape
}

// An Absence is the way in which a node goes out of service. The zero value is none.
type Absence int

// The absences.
const (
	// Rebooted and Rebuilt nodes are back at the end of the wave. A Rebuilt one has no Node meanwhile.
	Rebooted Absence = iota + 1
	Rebuilt
	// Removed and Down nodes stay away. One that is Down keeps its Node, which topology spread still counts.
	Removed
	Down
)

// Returns reports whether the node is away only for its wave.
func (a Absence) Returns() bool { return a == Rebooted || a == Rebuilt }

// A Shape is what is known beforehand of a node that a step makes or changes.
type Shape struct {
	Metadata Metadata
	// New means a new machine, and Starts that an existing one comes into service.
	New, Starts bool
	// OurCordon means that the Node's cordon is ours, and so is lifted.
	OurCordon bool
	// ControlPlane and Schedulable are the pool's.
	ControlPlane, Schedulable bool
	// Size counts for a machine that is New or Resized. What is zero in it is unknown, but for the GPUs of a known size.
	Size    Size
	Resized bool
	MaxPods int
	// Twin names a Node whose machine has that size, or is empty.
	Twin string
}

// A Stranded pod fits on no node at some moment of a Scenario.
type Stranded struct {
	api.StrandedPod
	// Wave is the index of the one that costs it its place.
	Wave int
	// Unavoidable means that it only waits for a node to come back, and that no free room on the others would help.
	Unavoidable bool
	// Contested means that the scheduler may place it, and leave another pod out.
	Contested bool
}

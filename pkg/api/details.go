package api

import "time"

// NodeDetails are what Talos and Kubernetes say of one node.
type NodeDetails struct {
	// Talos is nil if TalosProblem says why it is not known.
	Talos        *TalosDetails `json:"talos,omitempty"`
	TalosProblem string        `json:"talosProblem,omitempty"`
	// Events are the Node's newest, in the order of their times. EventsProblem says why they are not known.
	Events        []NodeEvent `json:"events"`
	EventsProblem string      `json:"eventsProblem,omitempty"`
}

// TalosDetails are what a machine says of itself. The lists are never null.
type TalosDetails struct {
	// Stage is Talos's word, such as booting or running.
	Stage string `json:"stage"`
	// Unmet are the conditions that keep Talos from calling the machine ready.
	Unmet           []string         `json:"unmet"`
	FailingServices []FailingService `json:"failingServices"`
	Disks           []NodeDisk       `json:"disks"`
	// Versions are those of Talos, the parts of Kubernetes and the extensions.
	Versions []ComponentVersion `json:"versions"`
}

// A FailingService is one of Talos's that does not run, or is not healthy.
type FailingService struct {
	Name    string `json:"name"`
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
}

// A NodeDisk is a block device that can be written to. Size is in bytes.
type NodeDisk struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	Model  string `json:"model,omitempty"`
	System bool   `json:"system"`
	// Partitions has their labels, in the order on the disk.
	Partitions []string `json:"partitions,omitempty"`
}

// A ComponentVersion is that of one program on a node.
type ComponentVersion struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// A NodeEvent is a Kubernetes Event. Time is when it last happened.
type NodeEvent struct {
	Time    time.Time `json:"time"`
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int       `json:"count"`
}

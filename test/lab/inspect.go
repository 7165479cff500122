package main

import "slices"

// A machine is a row of inspect.
type machine struct {
	Name     string            `json:"name"`
	ID       string            `json:"id"`
	Host     string            `json:"host"`
	Pool     string            `json:"pool,omitempty"`
	Running  bool              `json:"running"`
	Config   map[string]string `json:"config"`
	Firewall any               `json:"firewall"`
}

// An inspection is what inspect prints.
type inspection struct {
	Machines   []machine `json:"machines"`
	Volumes    []string  `json:"volumes"`
	Violations []string  `json:"violations"`
	Held       string    `json:"held"`
	Requests   struct {
		Reads       int            `json:"reads"`
		Writes      int            `json:"writes"`
		TalosWrites int            `json:"talos_writes"`
		ByToken     map[string]int `json:"by_token"`
	} `json:"requests"`
	Disks     []string       `json:"disks"`
	Downloads map[string]int `json:"downloads"`
	SDN       struct {
		Applied map[string][]string `json:"applied"`
		Staged  map[string][]string `json:"staged"`
	} `json:"sdn"`
	Schema bool `json:"schema"`
}

func (l *lab) inspect() (inspection, error) {
	// Held is read first: whoever sees it also sees all that came before it.
	seen := inspection{Held: l.gate.heldWrite(), Machines: []machine{}}
	err := l.hypervisor.Inspect(&seen)
	l.rack.inspect(&seen)
	standing := l.world.Violations()

	l.mu.Lock()
	defer l.mu.Unlock()
	seen.Violations = append([]string{}, slices.Concat(l.violations, standing)...)
	seen.Requests.TalosWrites = l.talosWrites
	return seen, err
}

package main

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (settings) listedMachines() []string { return slices.Clone(listedMachines) }

func (l *lab) newBareMachine(name string, iso guest.Image, hardware guest.Hardware) bareMachine {
	return l.world.NewBareMachine(name, iso, hardware)
}

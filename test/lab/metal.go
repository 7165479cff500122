package main

import (
	"context"
	"fmt"
)

const listedControlPlane = "lab-controlplane-01"

// listedMachines are the bare machines that the repository of --provider metal names.
func (s settings) listedMachines() []string {
	names := []string{listedControlPlane}
	for i := range s.Workers {
		names = append(names, fmt.Sprintf("lab-worker-%02d", i+1))
	}
	return names
}

// noHypervisor is the provider of a lab that has only its rack.
type noHypervisor struct{}

func startMetal(context.Context, *lab, *description) (hypervisor, error) { return noHypervisor{}, nil }

func (noHypervisor) Inspect(seen *inspection) error {
	seen.Volumes, seen.Disks = []string{}, []string{}
	return nil
}

func (h noHypervisor) PowerOff(name string) error { return notBare(h, name) }
func (h noHypervisor) Hang(name string) error     { return notBare(h, name) }
func (noHypervisor) Delete(string) error          { return errNoSuchFault }
func (noHypervisor) NeverBoot(string)             {}
func (noHypervisor) Clear() error                 { return nil }
func (noHypervisor) Close()                       {}

const metalControlPlane = `# Each machine waits in maintenance mode at its address.
controlplane:
  machines:
    - name: %s
      address: %s
      install_disk: /dev/sda
      interfaces:
        - interface: enp1s0
          dhcp: true
`

const (
	metalWorkers = "\nworkers:\n  worker:\n    machines:\n"
	metalWorker  = "      - name: %s\n        address: %s\n        install_disk: /dev/sda\n"
)

func metalRepo(about description, s settings) (providerRepo, error) {
	pools := fmt.Sprintf(metalControlPlane, listedControlPlane, about.Metal[listedControlPlane])
	if s.Workers > 0 {
		pools += metalWorkers
	}
	for _, name := range s.listedMachines()[1:] {
		pools += fmt.Sprintf(metalWorker, name, about.Metal[name])
	}
	return providerRepo{pools: pools, files: map[string][]byte{}}, nil
}

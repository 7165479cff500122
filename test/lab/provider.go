package main

import (
	"context"
	"fmt"
)

// A provider is one kind of infrastructure that the lab can be.
type provider struct {
	// start serves its API in the daemon, and adds to the description how to reach it.
	start func(context.Context, *lab, *description) (hypervisor, error)
	// repo says what a cluster repository needs in order to use it.
	repo func(description, settings) (providerRepo, error)
}

func providerNamed(name string) (provider, error) {
	switch name {
	case "proxmox":
		return provider{startProxmox, proxmoxRepo}, nil
	case "metal":
		return provider{startMetal, metalRepo}, nil
	case "aws":
		return provider{startAWS, awsRepo}, nil
	case "openstack":
		return provider{startOpenStack, openStackRepo}, nil
	}
	return provider{}, fmt.Errorf("the lab has no provider %q\nhint: use --provider proxmox, openstack, aws or metal", name)
}

// A providerRepo is a provider's share of the cluster repository.
type providerRepo struct {
	// section is its part of cluster.yaml.
	section string
	// small and large are the lines that size a pool's machines.
	small, large []string
	// worker takes the place of small for the workers, unless it is nil.
	worker []string
	// pools takes the place of the usual pools, unless it is empty.
	pools   string
	files   map[string][]byte
	secrets map[string]string
}

// A hypervisor is a running provider. What only some can do is asked for by the faults that need it.
type hypervisor interface {
	// Inspect fills in the provider's part.
	Inspect(*inspection) error

	PowerOff(name string) error
	Hang(name string) error
	Delete(name string) error
	NeverBoot(name string)
	// Clear lifts the lasting faults.
	Clear() error

	Close()
}

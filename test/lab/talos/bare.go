package talos

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	machinetype "github.com/siderolabs/talos/pkg/machinery/config/machine"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// foreignKubernetes is the version in another cluster's config. That cluster is never bootstrapped.
const foreignKubernetes = "1.34.3"

// A BareMachine boots from its ISO for as long as no disk holds Talos.
type BareMachine struct {
	*machine
	hardware guest.Hardware
}

// BareState is what can be seen of a bare machine from outside.
type BareState struct {
	// Address is the one that it had last.
	Address    netip.Addr
	UUID       string
	Configured bool
	// Version is what it boots next. SystemDisk is empty until Talos is installed.
	Version, SystemDisk string
	Installs, Resets    int
	// Wiped names the disks that were erased whole, and the partitions that were wiped on their own.
	Wiped []string
}

// NewBareMachine returns a machine with empty disks that is off.
func (w *World) NewBareMachine(name string, iso guest.Image, hardware guest.Hardware) *BareMachine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return &BareMachine{&machine{w: w, name: name, image: iso, iso: &iso, dir: w.folder("nodes", name)}, hardware}
}

// Start powers the machine on, unless it runs.
func (b *BareMachine) Start() {
	var hardware guest.Hardware
	b.w.locked(func() { hardware = b.hardware })
	b.PowerOn(hardware)
}

// Rewire changes the machine, and starts it afresh.
func (b *BareMachine) Rewire(change func(*guest.Hardware)) {
	b.w.mu.Lock()
	defer b.w.mu.Unlock()
	change(&b.hardware)
	b.halt()
	b.boot(b.hardware)
}

// FailInstall makes the next install fail once it has partitioned the disk.
func (b *BareMachine) FailInstall() { b.w.locked(func() { b.failsInstall = true }) }

// Await returns once the machine's API listens.
func (b *BareMachine) Await(ctx context.Context) error {
	for {
		var listens bool
		b.w.locked(func() { listens = b.node != nil && len(b.node.listeners) > 0 })
		if listens {
			return nil
		}
		if !kube.Sleep(ctx, pollInterval/10) {
			return fmt.Errorf("%s does not answer: %w", b.name, ctx.Err())
		}
	}
}

// State returns the machine's state.
func (b *BareMachine) State() BareState {
	b.w.mu.Lock()
	defer b.w.mu.Unlock()
	return BareState{
		Address: b.address, UUID: b.hardware.UUID, Configured: b.saved != nil, Version: b.image.Version, SystemDisk: b.systemDisk,
		Installs: b.installs, Resets: b.resets, Wiped: slices.Clone(b.wiped),
	}
}

// GiveAway reinstalls and starts the machine as the control plane of somebody else's cluster.
func (b *BareMachine) GiveAway() error {
	contract, err := config.ParseContractFromVersion(b.iso.Version)
	if err != nil {
		return err
	}
	disk := b.hardware.Disks[0].Path
	endpoint := "https://" + netip.AddrPortFrom(b.hardware.NICs[0].Lease.Addr(), 6443).String()
	input, err := generate.NewInput("foreign", endpoint, foreignKubernetes, generate.WithVersionContract(contract), generate.WithInstallDisk(disk))
	if err != nil {
		return err
	}
	cfg, err := input.Config(machinetype.TypeControlPlane)
	if err != nil {
		return err
	}
	b.w.mu.Lock()
	defer b.w.mu.Unlock()
	b.halt()
	b.wipeSystemDisk()
	b.saved, b.systemDisk, b.foreign = cfg, disk, true
	b.pause.Set(false)
	b.boot(b.hardware)
	return nil
}

// judgeOwnership is called before a client's write.
func (n *node) judgeOwnership(method string) {
	var foreign bool
	if n.w.locked(func() { foreign = n.m.foreign }); foreign {
		n.w.violateForGood("%s belongs to another cluster, and was sent %s", n.m.name, path.Base(method))
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/kubectl-pools/kubectl-pools/test/lab/factory"
	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/qemu"
)

// The choices of up --nodes.
const (
	simulatedNodes = "simulated"
	realWorkers    = "real-workers"
	realNodes      = "real"
)

const mostWorkers = 100

// isolated reports whether the lab has real nodes, and so a network namespace.
func (s settings) isolated() bool { return s.Nodes != simulatedNodes }

// defaultWorkers leaves it to the user to add the machines that cost minutes.
func (s settings) defaultWorkers() int {
	switch {
	case !s.isolated():
		return 2
	case s.Nodes == realWorkers && s.Provider == "metal":
		return 1
	}
	return 0
}

func (s settings) checkNodes() error {
	switch {
	case s.Nodes != simulatedNodes && s.Nodes != realWorkers && s.Nodes != realNodes:
		return fmt.Errorf("the lab has no nodes of the kind %q\nhint: use --nodes simulated, real-workers or real", s.Nodes)
	case s.Workers < 0 || s.Workers > mostWorkers:
		return fmt.Errorf("--workers must be from 0 to %d", mostWorkers)
	case !s.isolated():
		return nil
	case s.Provider != "proxmox" && s.Provider != "metal":
		return fmt.Errorf("the provider %s has only simulated nodes\nhint: use --provider proxmox or metal", s.Provider)
	case s.Network != "bridge":
		return errors.New("real nodes have only one network\nhint: leave out --network")
	case os.Geteuid() != 0:
		return errors.New("real nodes need a network namespace, which only root can make\nhint: run this as root")
	}
	return nil
}

func (s *settings) installKit(ctx context.Context) error {
	if !s.isolated() {
		return nil
	}
	bin, err := binDir()
	if err == nil {
		s.Kit, err = qemu.Install(ctx, filepath.Dir(bin))
	}
	return err
}

// startRealNodes returns what is to be served at the factory's address.
func (l *lab) startRealNodes(ctx context.Context, images *factory.Server, about description) (_ http.Handler, err error) {
	images.Versions = []string{qemu.TalosVersion}
	l.qemu, err = qemu.NewHost(qemu.Options{
		Kit: l.Kit, Dir: filepath.Join(l.dir.path(worldDir), "qemu"), URL: about.FactoryURL, Installer: images.Installer, Judge: l.world.JudgeReal,
	})
	if err != nil {
		return nil, err
	}
	if l.Nodes == realNodes {
		go func() {
			cfg, err := awaitClusterConfig(ctx, l.dir, about, l.Kubernetes)
			if err == nil {
				err = l.world.Attend(cfg, netip.AddrPortFrom(netip.MustParseAddr(about.VIP), constants.DefaultControlPlanePort))
			}
			if err != nil && ctx.Err() == nil {
				log.Printf("lab: no controller manager or scheduler runs: %v", err)
			}
		}()
	}
	return l.qemu.Handler(images), nil
}

func (l *lab) newBareMachine(name string, iso guest.Image, hardware guest.Hardware) bareMachine {
	if !l.isolated() || (l.Nodes == realWorkers && name == listedControlPlane) {
		return l.world.NewBareMachine(name, iso, hardware)
	}
	small := guest.Hardware{UUID: hardware.UUID, Cores: 1, MemoryMiB: 2 << 10, DiskGiB: 20, NICs: hardware.NICs[:1]}
	if l.Nodes == realNodes {
		small.Cores, small.MemoryMiB = 2, 4<<10
	}
	return l.qemu.NewBareMachine(name, small)
}

// guests makes what runs in a provider's VMs.
func (l *lab) guests() guest.World {
	switch l.Nodes {
	case realWorkers:
		return mixedWorld{controlPlanes: l.world, workers: l.qemu}
	case realNodes:
		return l.qemu
	}
	return l.world
}

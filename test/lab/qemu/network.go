package qemu

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kubectl-pools/kubectl-pools/test/lab/child"
	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

const bridge = "br0"

// gateway is the bridge's own address. It leads nowhere.
var gateway = guest.IsolatedNet.Addr().Next()

// ip runs commands of that program until one fails.
func ip(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if err := run(ctx, "ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

// MakeBridge sets up an empty network namespace.
func MakeBridge(ctx context.Context) error {
	return ip(ctx, "link set lo up",
		// Without an address of its own, a bridge changes to that of each new port.
		"link add "+bridge+" address 52:54:00:00:00:01 type bridge",
		fmt.Sprintf("address add %s/%d dev %s", gateway, guest.IsolatedNet.Bits(), bridge),
		"link set "+bridge+" up")
}

// AddAddress lets this process listen on an address where the machines reach it.
func AddAddress(address netip.Addr) error {
	return ip(context.Background(), fmt.Sprintf("address replace %s/32 dev %s", address, bridge))
}

func (h *Host) leasesDir() string { return filepath.Join(h.opts.Dir, "leases") }

// serveDHCP also answers DNS, with a refusal of every name.
func (h *Host) serveDHCP() error {
	if err := os.MkdirAll(h.leasesDir(), 0o700); err != nil {
		return err
	}
	cmd := exec.CommandContext(h.ctx, "dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--no-ping",
		"--interface="+bridge, "--leasefile-ro", "--dhcp-authoritative", "--dhcp-hostsdir="+h.leasesDir(),
		fmt.Sprintf("--dhcp-range=%s,static,24h", guest.IsolatedNet.Addr()),
		"--dhcp-option=option:ntp-server,"+gateway.String(), "--dhcp-boot="+h.opts.URL+"/netboot/boot.ipxe")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	h.spawn(func() {
		if err := child.Run(cmd, filepath.Join(h.opts.Dir, "dnsmasq.log")); h.ctx.Err() == nil {
			log.Printf("qemu: dnsmasq ended: %v", err)
		}
	})
	return cmd.Err
}

// plug makes a port for a card, and has DHCP offer its lease.
func (h *Host) plug(ctx context.Context, nic guest.NIC) (tap string, err error) {
	h.mu.Lock()
	h.taps++
	tap = fmt.Sprint("tap", h.taps)
	h.mu.Unlock()
	if nic.Lease.IsValid() {
		err = os.WriteFile(filepath.Join(h.leasesDir(), nic.MAC), fmt.Appendf(nil, "%s,%s\n", nic.MAC, nic.Lease.Addr()), 0o600)
	}
	return tap, errors.Join(err, ip(ctx, "tuntap add "+tap+" mode tap", "link set "+tap+" master "+bridge+" up"))
}

func unplug(tap string) {
	_ = ip(context.Background(), "link delete "+tap) // At the latest it goes with the namespace.
}

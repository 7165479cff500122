package qemu

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const (
	cdFile = "cd.iso"
	// firmwareFile is a machine's own copy of OVMF, which keeps its variables in it.
	firmwareFile = "uefi.fd"
	// followInterval is how soon a machine notices a pause or another CD.
	followInterval = 200 * time.Millisecond
	// Talos 1.12 reads its config ISO from two goroutines. If one begins while the other closes the volume, it waits for ever.
	// With Talos's own kernel, a pause for USB keeps them apart. Here a slow drive has them overlap, and failing that the
	// machine is reset.
	slowDrive  = "throttling.iops-read=3"
	cdPatience = 20 * time.Second
)

// A process is one run of QEMU. It outlasts the guest's reboots.
type process struct {
	m        *machine
	hardware guest.Hardware
	end      context.CancelFunc
	button   kube.Alarm
}

// run returns when the guest has switched itself off, or ctx has ended.
func (p *process) run(ctx context.Context) error {
	if err := p.prepareDisk(ctx); err != nil {
		return err
	}
	args := []string{
		"-uuid", p.hardware.UUID, "-smp", strconv.Itoa(min(p.hardware.Cores, runtime.NumCPU())), "-m", strconv.Itoa(p.hardware.MemoryMiB),
		"-chardev", "file,id=console,path=/dev/fd/3", "-serial", "chardev:console", "-monitor", "stdio", "-device", "virtio-rng-pci",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,discard=unmap,file=" + diskFile,
		"-device", "virtio-scsi-pci", "-device", "scsi-hd,drive=disk,bootindex=1",
	}
	if p.hardware.UEFI {
		args = append(args, "-drive", "if=pflash,format=raw,file="+firmwareFile)
	}
	cd := p.cd()
	if cd != nil {
		if err := os.WriteFile(filepath.Join(p.m.dir, cdFile), cd, 0o600); err != nil {
			return err
		}
		defer func() { _ = os.Remove(filepath.Join(p.m.dir, cdFile)) }()
		args = append(args, "-drive", "if=none,id=cd,media=cdrom,format=raw,file="+cdFile+","+slowDrive, "-device", "ide-cd,drive=cd,bus=ide.1")
	}
	for i, nic := range p.hardware.NICs {
		tap, err := p.m.h.plug(ctx, nic)
		defer unplug(tap)
		if err != nil {
			return err
		}
		// On a bus of its own, the first card is enp1s0.
		args = append(args, "-device", fmt.Sprintf("pcie-root-port,id=port%d,chassis=%d", i, i+1),
			"-netdev", fmt.Sprintf("tap,id=%s,ifname=%[1]s,script=no,downscript=no", tap),
			"-device", fmt.Sprintf("virtio-net-pci,bus=port%d,netdev=%s,mac=%s,bootindex=%d", i, tap, nic.MAC, i+2))
	}
	return p.execute(ctx, args, cd)
}

// prepareDisk copies the image at the first start, and follows the disk's size at each.
func (p *process) prepareDisk(ctx context.Context) error {
	if err := os.MkdirAll(p.m.dir, 0o700); err != nil {
		return err
	}
	disk := filepath.Join(p.m.dir, diskFile)
	if _, err := os.Stat(disk); err != nil && p.m.image != nil {
		kind := "disk"
		if p.hardware.UEFI {
			kind = "uefi-disk"
			if err := run(p.m.h.ctx, "cp", filepath.Join(p.m.h.opts.Kit, firmwareFile), p.m.dir); err != nil {
				return err
			}
		}
		image, err := p.m.h.imageFile(kind, *p.m.image)
		if err != nil {
			return err
		}
		// A power cut must not leave half a copy.
		if err := run(p.m.h.ctx, "cp", "--sparse=always", image, disk); err != nil {
			return err
		}
	}
	return run(ctx, "truncate", fmt.Sprintf("--size=>%dG", p.hardware.DiskGiB), disk)
}

// cd returns the image in the first drive that has one, or nil.
func (p *process) cd() []byte {
	if p.hardware.CDs == nil {
		return nil
	}
	if images := p.hardware.CDs(); len(images) > 0 {
		return images[0]
	}
	return nil
}

func (p *process) execute(ctx context.Context, args []string, cd []byte) error {
	// The signal for a parent's death comes when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	consoleLog, err := os.OpenFile(filepath.Join(p.m.dir, "console.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer consoleLog.Close()
	console, serial, err := os.Pipe()
	if err != nil {
		return err
	}
	defer console.Close()
	defer serial.Close()

	cmd := exec.CommandContext(ctx, filepath.Join(p.m.h.opts.Kit, "qemu"), args...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = p.m.dir, consoleLog, []*os.File{serial}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	monitor, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := errors.Join(cmd.Start(), serial.Close()); err != nil {
		return err
	}
	go p.follow(ctx, monitor, cd)
	for lines := bufio.NewReader(io.TeeReader(console, consoleLog)); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return cmd.Wait()
		}
		p.m.readConsole(line)
	}
}

// follow tells QEMU's monitor what is done to the machine from outside. A write fails only when QEMU has ended.
func (p *process) follow(ctx context.Context, monitor io.Writer, cd []byte) {
	var stopped bool
	lastWell := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.button:
			fmt.Fprintln(monitor, "system_powerdown")
		case <-time.After(followInterval):
		}
		if paused := p.m.pause.Paused(); paused != stopped {
			stopped = paused
			fmt.Fprintln(monitor, map[bool]string{true: "stop", false: "cont"}[paused])
		}
		if stopped || !p.m.awaitsCD() {
			lastWell = time.Now()
		} else if time.Since(lastWell) > cdPatience {
			log.Printf("qemu: %s is reset, because Talos hangs while it opens its config ISO", p.m.name)
			fmt.Fprintln(monitor, "system_reset")
			// The console tells of the new boot only after GRUB.
			p.m.forgetBoot()
		}
		next := p.cd()
		if bytes.Equal(next, cd) {
			continue
		}
		cd = next
		fmt.Fprintln(monitor, "eject -f cd")
		if err := os.WriteFile(filepath.Join(p.m.dir, cdFile), cd, 0o600); err != nil {
			log.Printf("qemu: %s: %v", p.m.name, err)
		} else if cd != nil {
			fmt.Fprintln(monitor, "change cd", cdFile, "raw")
		}
	}
}

package qemu

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// TalosVersion is the one that the recipe's go.mod names.
const TalosVersion = "v1.12.6"

// Install runs the recipe of a checkout, which does nothing if its result is cached, and returns the folder of that.
func Install(ctx context.Context, checkout string) (kit string, err error) {
	cmd := exec.CommandContext(ctx, filepath.Join(checkout, "test", "lab", "qemu", "recipe", "install.sh"))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot build Talos: %w\nhint: leave pools-lab in the bin folder of its checkout, and mend what make talos reports", err)
	}
	return strings.TrimSpace(string(output)), nil
}

// imageFile returns the "disk", the "uefi-disk" or the "installer" layer of an image. What the kit lacks is made once for this lab.
func (h *Host) imageFile(kind string, image guest.Image) (string, error) {
	name := filepath.Join("made", fmt.Sprintf("%s-%s.%s", image.Platform, image.Schematic, kind))
	h.making.Lock()
	defer h.making.Unlock()
	for _, dir := range []string{h.opts.Kit, h.opts.Dir} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name), nil
		}
	}
	file := filepath.Join(h.opts.Dir, name)
	return file, run(h.ctx, filepath.Join(h.opts.Kit, "image.sh"),
		kind, file, image.Platform, image.Schematic, strings.Join(image.Extensions, " "), strings.Join(image.KernelArgs, " "))
}

func run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = endDelay
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(output))
	}
	return nil
}

package metal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// Discover returns an item of a pool's machines for each address that answers, and an error for the others.
func Discover(ctx context.Context, addresses []netip.Addr) (entries, warnings []string, _ error) {
	addresses = union(nil, addresses...)
	found, errs := make([]talos.Discovery, len(addresses)), make([]error, len(addresses))
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i, address := range addresses {
		group.Go(func() error {
			found[i], errs[i] = talos.Discover(ctx, address)
			return nil
		})
	}
	_ = group.Wait()
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	holders := map[string]netip.Addr{}
	for i, d := range found {
		if errs[i] != nil {
			continue
		}
		faults := installFaults(d.Probe)
		if fault := uuidFault(d.Probe); fault != "" {
			faults = append(faults, fault)
		} else if first, twice := holders[d.UUID]; twice {
			faults = append(faults, fmt.Sprintf("it has the UUID of %s; list each machine once, or give it a UUID of its own in its firmware", first))
		}
		for _, fault := range faults {
			warnings = append(warnings, fmt.Sprintf("%s: %s", d.Address, fault))
		}
		holders[d.UUID], entries = d.Address, append(entries, entry(d))
	}
	return entries, warnings, errors.Join(errs...)
}

func entry(d talos.Discovery) string {
	lines := []string{
		"- name: node-" + strings.Trim(strings.NewReplacer(".", "-", ":", "-").Replace(d.Address.String()), "-"),
		"  address: " + d.Address.String(),
	}
	if d.Address.Is6() {
		lines[1] = fmt.Sprintf("  address: %q", d.Address)
	}
	return strings.Join(slices.Concat(lines, diskLines(d.Probe), linkLines(d)), "\n")
}

// comment keeps what a machine says of itself on its line.
func comment(text string) string { return " # " + strings.Join(strings.Fields(text), " ") }

// diskLines proposes a disk, and has the others as comments.
func diskLines(s talos.Probe) []string {
	chosen, found := likelyDisk(s)
	lines := []string{"  install_disk: " + config.Placeholder}
	for _, d := range s.Disks {
		about := describe(d)
		if content := s.Contents[d.Path]; d.Path == s.SystemDisk {
			about += ", holds Talos"
		} else if content != "" {
			about += ", holds " + content
		}
		line := "install_disk: " + stableDisk(s, d) + comment(about)
		if found && d.Path == chosen.Path {
			lines[0] = "  " + line
		} else {
			lines = append(lines, "  # "+line)
		}
	}
	return lines
}

// likelyDisk returns the one that holds Talos, or else the smallest blank one, preferably solid-state.
// It passes over USB, which may be what the machine has booted from, and over what is made of other disks or is remote.
func likelyDisk(s talos.Probe) (talos.Disk, bool) {
	if s.SystemDisk != "" {
		return s.Disk(s.SystemDisk)
	}
	// Talos's documented minimum. Smaller ones are such as an eMMC's boot area.
	const least = 10 << 30
	fit := slices.DeleteFunc(slices.Clone(s.Disks), func(d talos.Disk) bool {
		return d.Bytes < least || s.Contents[d.Path] != "" || slices.Contains([]string{"", "usb", "iscsi", "fc"}, d.Transport)
	})
	if solid := slices.DeleteFunc(slices.Clone(fit), func(d talos.Disk) bool { return d.Rotational }); len(solid) > 0 {
		fit = solid
	}
	if len(fit) == 0 {
		return talos.Disk{}, false
	}
	return slices.MinFunc(fit, func(a, b talos.Disk) int { return cmp.Compare(a.Bytes, b.Bytes) }), true
}

// stableDisk returns the value of install_disk that is surest to mean this disk after any boot.
func stableDisk(s talos.Probe, d talos.Disk) string {
	alone := func(selector api.DiskSelector) bool {
		matches, _ := s.Select(&selector) // only a size or a type can be at fault
		return strings.TrimSpace(selector.Serial+selector.WWID+selector.BusPath) != "" && len(matches) == 1 && matches[0].Path == d.Path
	}
	for _, selector := range []api.DiskSelector{{Serial: d.Serial}, {WWID: d.WWID}, {BusPath: d.BusPath}} {
		if alone(selector) {
			return spell(selector)
		}
	}
	if i := slices.IndexFunc(d.Symlinks, func(path string) bool { return strings.HasPrefix(path, "/dev/disk/by-id/") }); i >= 0 {
		return fmt.Sprintf("%q", d.Symlinks[i])
	}
	return fmt.Sprintf("%q", d.Path)
}

// linkLines has the link that answered as it is set up now, and the others as comments.
func linkLines(d talos.Discovery) []string {
	var own, others []string
	for _, nic := range d.NICs {
		item := "- " + stableLink(d.Probe, nic) + comment(nic.Name+" "+nic.Driver)
		if nic.Name != d.Uplink.Name {
			others = append(others, "    # "+item)
			continue
		}
		own = []string{"  interfaces:", "    " + item}
		if d.Uplink.DHCP {
			own = append(own, "      dhcp: true")
		}
		for _, address := range d.Uplink.Addresses {
			own = append(own, fmt.Sprintf("      addresses: [%q]", address))
		}
		if len(d.Uplink.Routes) > 0 {
			own = append(own, "      routes: ["+list(d.Uplink.Routes, func(r api.Route) string {
				return mapping("network", r.Network.String(), "gateway", r.Gateway.String())
			})+"]")
		}
	}
	if own == nil {
		own = []string{"  interfaces: " + config.Placeholder + comment("no physical link has this address")}
	}
	return append(own, others...)
}

func stableLink(s talos.Probe, nic talos.NIC) string {
	for _, selector := range []api.LinkSelector{{MAC: nic.MAC.String()}, {BusPath: nic.BusPath}} {
		// An empty selector is an error, and matches none.
		if matches, _ := s.SelectNICs(&selector); len(matches) == 1 {
			return "selector: " + spellLink(selector)
		}
	}
	return fmt.Sprintf("interface: %q", nic.Name)
}

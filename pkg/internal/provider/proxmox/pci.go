package proxmox

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A device is one entry of a resource mapping: the PCI addresses that are passed through together.
type device []string

// pciDevices returns the values of the hostpci options.
func (c config) pciDevices() []properties {
	var devices []properties
	for key, value := range c {
		if strings.HasPrefix(key, "hostpci") && value != "" {
			devices = append(devices, parseProperties(value, "host"))
		}
	}
	return devices
}

// mappings returns the mapping of each mapped device, sorted.
func (c config) mappings() []string {
	var names []string
	for _, d := range c.pciDevices() {
		if d["mapping"] != "" {
			names = append(names, d["mapping"])
		}
	}
	slices.Sort(names)
	return names
}

// overlaps compares with a raw address, which may lack the domain, or the function to mean all of them.
func (d device) overlaps(raw string) bool {
	for address := range strings.SplitSeq(strings.ToLower(raw), ";") {
		if strings.Count(address, ":") == 1 {
			address = "0000:" + address
		}
		if address != "" && slices.ContainsFunc(d, func(own string) bool { return strings.HasPrefix(own, address) || strings.HasPrefix(address, own) }) {
			return true
		}
	}
	return false
}

// cardsOf counts, by mapping, the host's devices that a VM with that config takes.
func (h *host) cardsOf(c config) map[string]int {
	cards := map[string]int{}
	for _, used := range c.pciDevices() {
		for mapping, devices := range h.devices {
			if used["mapping"] == mapping || slices.ContainsFunc(devices, func(d device) bool { return d.overlaps(used["host"]) }) {
				cards[mapping]++
			}
		}
	}
	return cards
}

func cardsWanted(pool *api.Pool) map[string]int {
	cards := map[string]int{}
	for _, mapping := range pool.PCIDevices {
		cards[mapping]++
	}
	return cards
}

// readDevices notes each host's devices in the mappings that pools name, and those that others have in use.
func (p *Provider) readDevices(ctx context.Context, s *survey) error {
	var wanted []string
	for _, pool := range p.pools {
		wanted = append(wanted, pool.PCIDevices...)
	}
	if len(wanted) == 0 {
		return nil
	}
	var mappings []struct {
		ID  string
		Map []string
	}
	if err := p.api.get(ctx, "/cluster/mapping/pci", &mappings); err != nil {
		return err
	}
	for _, mapping := range mappings {
		s.mappings = append(s.mappings, mapping.ID)
		for _, text := range mapping.Map {
			entry := parseProperties(text, "")
			if h := s.hosts[entry["node"]]; h != nil && h.problem == "" && slices.Contains(wanted, mapping.ID) {
				if h.devices == nil {
					h.devices, h.foreignCards = map[string][]device{}, map[string]int{}
				}
				h.devices[mapping.ID] = append(h.devices[mapping.ID], strings.Split(strings.ToLower(entry["path"]), ";"))
			}
		}
	}
	slices.Sort(s.mappings)
	return p.readForeignCards(ctx, s)
}

func (p *Provider) readForeignCards(ctx context.Context, s *survey) error {
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for _, guest := range s.others {
		h := s.hosts[guest.Node]
		if guest.Type != "qemu" || h.devices == nil || h.powers[guest.id()] != cluster.Running {
			continue
		}
		reads.Go(func() error {
			var options map[string]any
			err := p.api.get(ctx, vmPath(guest.Node, guest.id())+"/config?current=1", &options)
			if says(err, msgNoConfig) || isUnreachable(err) || hasStatus(err, http.StatusForbidden) {
				return nil
			}
			c := config{}
			for key, value := range options {
				c[key] = fmt.Sprint(value)
			}
			mu.Lock()
			defer mu.Unlock()
			for mapping, count := range h.cardsOf(c) {
				h.foreignCards[mapping] += count
			}
			return err
		})
	}
	return reads.Wait()
}

// checkDevices says which of the pool's PCI devices the host cannot provide.
func (pl *placer) checkDevices(name string, pool *api.Pool, freed load) (obstacles []obstacle) {
	wanted := cardsWanted(pool)
	for _, mapping := range slices.Sorted(maps.Keys(wanted)) {
		total := len(pl.hosts[name].devices[mapping])
		free := total - pl.cards[[2]string{name, mapping}] + freed.cards[mapping]
		switch {
		case !slices.Contains(pl.mappings, mapping):
			obstacles = append(obstacles, obstacle{
				fmt.Sprintf("Proxmox shows no PCI mapping %s (it shows %s)", mapping, listOf(pl.mappings)),
				fmt.Sprintf("correct pci_devices, let the token see the mapping, or run `pvesh create /cluster/mapping/pci --id %s --map node=HOST,path=ADDRESS,id=VENDOR:DEVICE,iommugroup=N,subsystem-id=VENDOR:DEVICE`", mapping),
			})
		case total == 0:
			obstacles = append(obstacles, obstacle{fmt.Sprintf("%s has no %s", name, mapping), "add devices to the mapping " + mapping})
		case free < wanted[mapping]:
			obstacles = append(obstacles, obstacle{
				fmt.Sprintf("%s has %d of its %d %s free, and a machine needs %d", name, max(0, free), total, mapping, wanted[mapping]),
				"lower count, or rolling_update.max_surge for a replacement",
			})
		}
	}
	return obstacles
}

package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// fromTag names the host that a VM goes back to after that one's maintenance.
const fromTag = tagPrefix + "from."

// autostartTag means that we have taken onboot away for the time of a maintenance.
const autostartTag = tagPrefix + "onboot"

// holdAutostart keeps the host from starting the VM at each of its own reboots.
func (p *Provider) holdAutostart(ctx context.Context, v *vm) error {
	if !p.inMaintenance(v.host) || !scalar(v.current["onboot"]).bool() {
		return nil
	}
	return p.edit(ctx, v, "/config", params{"onboot": 0, "tags": v.allTags().add(autostartTag).String()})
}

func (p *Provider) lacksAutostart(v *vm) bool {
	return v.allTags().has(autostartTag) && !p.inMaintenance(v.host)
}

func (p *Provider) restoreAutostart(ctx context.Context, v *vm) error {
	if !p.lacksAutostart(v) {
		return nil
	}
	return p.edit(ctx, v, "/config", params{"onboot": 1, "tags": v.allTags().with(autostartTag, "").String()})
}

func (p *Provider) inMaintenance(host string) bool {
	return slices.Contains(p.settings.Maintenance, host)
}

// movedFrom spells the host as Proxmox does, since tags are in lower case.
func (s *survey) movedFrom(tags tagList, now string) string {
	for host := range s.hosts {
		if host != now && strings.EqualFold(host, tags.value(fromTag)) {
			return host
		}
	}
	return ""
}

// tie says what the VM needs that only its host has, or returns "".
func (v *vm) tie(h *host) string {
	isLocal := func(volume string) bool { return !h.storages[storageOf(volume)].Shared.bool() }
	for _, c := range []config{v.current, v.next} {
		for _, key := range slices.Sorted(maps.Keys(c)) {
			switch option := parseProperties(c[key], "file"); {
			case c[key] == "":
			case strings.HasPrefix(key, "hostpci"), usbSlot.MatchString(key) && !strings.Contains(c[key], "spice"):
				return "it has a device of its host (" + key + ")"
			case diskSlot.MatchString(key) && option["media"] == "cdrom" && option["file"] != "none" && isLocal(option["file"]):
				return "it has a CD of its host (" + key + ")"
			}
		}
	}
	for _, d := range v.disks() {
		if !diesWith(d.volume, v.id) && isLocal(d.volume) {
			return "it has a disk of its host (" + d.slot + ")"
		}
	}
	return ""
}

var usbSlot = regexp.MustCompile(`^usb\d+$`)

// move returns where a VM is due to go, or nil, and counts it there.
func (pl *placer) move(s *survey, spec cluster.Spec, v *vm) *cluster.Migration {
	m, source := spec.Existing, pl.hosts[v.host]
	if m.Unfinished || !m.Maintenance && (m.MovedFrom == "" || pl.inMaintenance(m.MovedFrom)) {
		return nil
	}
	candidates := slices.DeleteFunc(slices.Sorted(maps.Keys(pl.hosts)), func(name string) bool { return name == v.host || !pl.allows(name) })
	why := v.tie(source)
	switch {
	case why != "" && !m.Maintenance:
		return nil
	case why != "":
		return &cluster.Migration{Tied: true, Why: why}
	case !m.Maintenance:
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return name != m.MovedFrom })
	}
	pool := spec.Pool
	demands, memory := localDisks(v, source), max(v.current.memory(), int64(pool.Memory)*gib)
	var fit []string
	var unfit []obstacle
	for _, name := range candidates {
		obstacles := pl.moveObstacles(name, v, pool, demands, memory)
		if unfit = append(unfit, obstacles...); len(obstacles) == 0 {
			fit = append(fit, name)
		}
	}
	if len(fit) == 0 {
		if len(unfit) == 0 {
			unfit = []obstacle{{"no other host may get machines", "add one to proxmox.nodes"}}
		}
		return &cluster.Migration{Why: explainObstacles(unfit)}
	}
	restarts := func(name string) int { return min(1, len(v.whyNotLive(source, pl.hosts[name]))) }
	to := slices.MinFunc(fit, func(a, b string) int {
		return cmp.Or(cmp.Compare(pl.peers[[2]string{pool.Name, a}], pl.peers[[2]string{pool.Name, b}]),
			cmp.Compare(restarts(a), restarts(b)), cmp.Compare(pl.free(b), pl.free(a)))
	})
	pl.peers[[2]string{pool.Name, v.host}]--
	pl.peers[[2]string{pool.Name, to}]++
	pl.used[to] += memory
	pl.allocate(to, demands, load{})
	why = v.whyNotLive(source, pl.hosts[to])
	return &cluster.Migration{To: to, Live: why == "" && v.power == cluster.Running, Why: why, Refusal: pl.mayMigrate(s.rights, pool)}
}

// localDisks returns those that a migration copies.
func localDisks(v *vm, h *host) (demands []demand) {
	for _, d := range v.disks() {
		if storage := storageOf(d.volume); !h.storages[storage].Shared.bool() {
			demands = append(demands, demand{wantedDisk{key: d.slot, storageKey: "the storage of " + d.slot, storage: storage, size: api.GiB(d.size / gib)}, d.size})
		}
	}
	return demands
}

func (pl *placer) moveObstacles(name string, v *vm, pool *api.Pool, demands []demand, memory int64) []obstacle {
	h := pl.hosts[name]
	switch {
	case pl.inMaintenance(name):
		return []obstacle{maintenanceObstacle(name)}
	case h.problem != "":
		return []obstacle{{h.problem, "bring the host back"}}
	}
	obstacles := slices.Concat(pl.checkSpace(name, demands, load{}), h.cpu.check(name, pool), pl.nicObstacles(name, h, pool))
	for _, d := range v.disks() {
		if storage := storageOf(d.volume); pl.hosts[v.host].storages[storage].Shared.bool() && !h.storages[storage].Active.bool() {
			obstacles = append(obstacles, obstacle{name + " has no storage " + storage, "add the storage there"})
		}
	}
	if cores := max(pool.Cores, v.current.cores()); h.cores > 0 && cores > h.cores {
		obstacles = append(obstacles, obstacle{fmt.Sprintf("%s has only %d of %d cores", name, h.cores, cores), "lower cores first"})
	}
	if free := pl.free(name); h.memory > 0 && free < memory {
		obstacles = append(obstacles, obstacle{fmt.Sprintf("%s has only %d of %d GB of memory left", name, max(0, free/gib), memory/gib), "free memory on a host, or scale a pool down first"})
	}
	return obstacles
}

func maintenanceObstacle(host string) obstacle {
	return obstacle{"host " + host + " is in maintenance", "end that with `kubectl pools evacuate " + host + " --undo`"}
}

// whyNotLive knows what Proxmox does not check: a guest that has seen one CPU may crash on another.
func (v *vm) whyNotLive(from, to *host) string {
	if kind := v.current.cpuType(); (kind == "host" || kind == "max") && (from.cpu.model == "" || from.cpu.model != to.cpu.model || !slices.Equal(from.cpu.flags, to.cpu.flags)) {
		return "its cpu_type is " + kind + ", and the hosts' CPUs differ"
	}
	return ""
}

// mayMigrate says why the token may not. Only a cluster whose hosts are evacuated needs the privilege.
func (p *Provider) mayMigrate(r rights, pool *api.Pool) string {
	a, path := r.accounts[pool.Credentials], p.vmsPath()
	if a == nil {
		return ""
	}
	needed := p.grantsFor(pool.Credentials, p.pools, r.major)
	needed = grants{path: needed[path]}
	needed.add(path, "VM.Migrate")
	return strings.Join(a.shortfalls(needed), "\n")
}

// wouldGoTo returns the host in maintenance that has a better claim to a new machine than the chosen one, or "".
func (pl *placer) wouldGoTo(pool *api.Pool, chosen string) (from string) {
	home := chosen
	for _, name := range pl.settings.Maintenance {
		if pool.Node == "" && len(pool.PCIDevices) == 0 && pl.allows(name) && pl.homes[[2]string{pool.Name, name}] < pl.homes[[2]string{pool.Name, home}] {
			home, from = name, name
		}
	}
	pl.homes[[2]string{pool.Name, home}]++
	return from
}

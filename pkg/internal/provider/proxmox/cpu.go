package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func cpuTypeOf(pool *api.Pool) string {
	if len(pool.PCIDevices) > 0 {
		// Such a VM cannot migrate anyway, and GPU software tends to need AVX.
		return cmp.Or(pool.CPUType, "host")
	}
	// Talos halts on the API's default. This one, unlike "host", migrates between any two hosts.
	return cmp.Or(pool.CPUType, "x86-64-v2-AES")
}

func (c config) cpuType() string {
	return cmp.Or(parseProperties(c["cpu"], "cputype")["cputype"], "kvm64")
}

func (c config) numa() bool { return scalar(c["numa"]).bool() }

// A processor is what a host offers VMs. What the token may not read is empty.
type processor struct {
	types, flags []string
	model        string
	sockets      int
}

// readProcessor takes whether some VM has a host to go back to.
func (p *Provider) readProcessor(ctx context.Context, name string, moved bool, cpu *processor) error {
	if len(p.settings.Maintenance) == 0 && !moved && !slices.ContainsFunc(p.pools, func(pool *api.Pool) bool { return pool.CPUType != "" || pool.NUMA }) {
		return nil
	}
	var types []struct{ Name string }
	if err := p.api.get(ctx, hostPath(name)+"/capabilities/qemu/cpu", &types); err != nil {
		return err
	}
	for _, row := range types {
		cpu.types = append(cpu.types, row.Name)
	}
	var status struct {
		CPUInfo struct{ Sockets, Flags, Model scalar }
	}
	err := p.api.get(ctx, hostPath(name)+"/status", &status)
	cpu.sockets, cpu.flags = int(status.CPUInfo.Sockets.int()), strings.Fields(string(status.CPUInfo.Flags))
	cpu.model = string(status.CPUInfo.Model)
	if hasStatus(err, http.StatusForbidden) {
		return nil
	}
	return err
}

// levelFlags has the feature by which each level of x86-64 goes beyond the one before.
var levelFlags = map[string]string{"x86-64-v3": "avx2", "x86-64-v4": "avx512f"}

// check says why a VM of the pool would not start on the host.
func (cpu processor) check(host string, pool *api.Pool) []obstacle {
	switch flag := levelFlags[pool.CPUType]; {
	case pool.CPUType != "" && len(cpu.types) > 0 && !slices.Contains(cpu.types, pool.CPUType):
		return []obstacle{{"Proxmox shows no CPU type " + pool.CPUType, "correct cpu_type; `pvesh get /nodes/localhost/capabilities/qemu/cpu` lists the types"}}
	case flag != "" && len(cpu.flags) > 0 && !slices.Contains(cpu.flags, flag):
		return []obstacle{{fmt.Sprintf("%s lacks %s for %s", host, flag, pool.CPUType), "lower cpu_type"}}
	}
	return nil
}

// socketsFor returns how many sockets a VM gets, each of which is a NUMA node. One that fits in a socket of the host is best kept there.
func (h *host) socketsFor(pool *api.Pool) int {
	n := h.cpu.sockets
	if !pool.NUMA || n < 2 || pool.Cores%n != 0 || pool.Cores*n <= h.cores && int64(pool.Memory)*gib*int64(n) <= h.memory {
		return 1
	}
	return n
}

// cpuOptions returns those that the VM lacks for its next start.
func cpuOptions(v *vm, m cluster.Resolved) params {
	options, tags, pool := params{}, v.allTags(), m.Pool
	if v.follows("cpu_type", pool.CPUType != "") && v.next.cpuType() != cpuTypeOf(pool) {
		cpu := parseProperties(v.next["cpu"], "cputype")
		cpu["cputype"] = cpuTypeOf(pool)
		options["cpu"], tags = cpu.String(), tags.add(setTag+"cpu_type")
	}
	if v.follows("numa", pool.NUMA) && v.next.numa() != pool.NUMA {
		options["numa"], tags = map[bool]int{true: 1}[pool.NUMA], tags.add(setTag+"numa")
	}
	if len(options) > 0 {
		options["tags"] = tags.String()
	}
	if v.next.cores() != pool.Cores || options["numa"] != nil {
		sockets := hostOf(m).socketsFor(pool)
		options["cores"] = pool.Cores / sockets
		if max(1, scalar(v.next["sockets"]).int()) != int64(sockets) {
			options["sockets"] = sockets
		}
	}
	return options
}

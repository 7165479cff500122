package pve

import (
	"maps"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Any one host has room for 1,000 VMs of 16 cores and 64 GiB.
const (
	hostCPUs   = 16384
	hostMemory = int64(64) << 40
	hostDisk   = int64(100) << 30
)

// A host is a node of the Proxmox cluster.
type host struct {
	name    string
	address netip.Addr
	booted  time.Time
	offline bool
	// off means that it has no power, and so is offline too.
	off      bool
	cpuModel string
	// cards is how many devices of the PCI mapping it has.
	cards int
	// sdn is what it last loaded.
	sdn sdnConfig
	// workers holds a token for each of pvedaemon's that is busy.
	workers chan struct{}
}

func newHosts(network netip.Prefix, loaded sdnConfig) []*host {
	var hosts []*host
	address := network.Addr()
	for i := range 3 {
		address = address.Next()
		hosts = append(hosts, &host{
			name: "pve" + strconv.Itoa(i+1), address: address, booted: time.Now().Add(-24 * time.Hour), cards: 2 * bit(i > 0), sdn: loaded,
			workers: make(chan struct{}, daemonWorkers), cpuModel: "Simulated x86-64-v3",
		})
	}
	return hosts
}

func (s *Server) hostNamed(name string) *host {
	if name == "localhost" {
		return s.entry()
	}
	for _, h := range s.hosts {
		if h.name == name {
			return h
		}
	}
	return nil
}

// entry is the host that takes requests. The API's address floats, so that any host can go offline.
func (s *Server) entry() *host {
	for _, h := range s.hosts {
		if !h.offline {
			return h
		}
	}
	return s.hosts[0]
}

func (s *Server) needQuorum() error {
	online := 0
	for _, h := range s.hosts {
		online += bit(!h.offline)
	}
	if online*2 <= len(s.hosts) {
		return die("cluster not ready - no quorum?")
	}
	return nil
}

func (s *Server) nodeRoutes() []route {
	return []route{
		{pattern: "GET /nodes", handle: s.listNodes},
		{pattern: "GET /nodes/{node}/status", allow: s.on("/nodes/{node}", "Sys.Audit"), handle: s.nodeStatus},
		{pattern: "GET /nodes/{node}/capabilities/qemu/cpu", handle: listCPUModels},
	}
}

func (s *Server) memoryUsed(h *host) int64 {
	used := int64(2) << 30
	for _, v := range s.vms {
		if v.host == h && v.on {
			used += v.config.memory()
		}
	}
	return used
}

func secondsSince(t time.Time) int { return int(time.Since(t).Seconds()) }

func (s *Server) nodeRow(c *call, h *host) object {
	row := object{"id": "node/" + h.name, "type": "node", "node": h.name, "status": "offline"}
	if h.offline {
		return row
	}
	row["status"], row["level"] = "online", ""
	if s.can(c, "/nodes/"+h.name, "Sys.Audit") {
		maps.Copy(row, object{
			"cpu": 0.01, "maxcpu": hostCPUs, "mem": s.memoryUsed(h), "maxmem": hostMemory,
			"disk": hostDisk / 10, "maxdisk": hostDisk, "uptime": secondsSince(h.booted),
		})
	}
	return row
}

func (s *Server) listNodes(c *call) (any, error) {
	var rows []object
	for _, h := range s.hosts {
		rows = append(rows, s.nodeRow(c, h))
	}
	return shuffled(rows), nil
}

func (s *Server) nodeStatus(c *call) (any, error) {
	used := s.memoryUsed(c.host)
	return object{
		"cpu":        0.01,
		"cpuinfo":    object{"cpus": hostCPUs, "cores": hostCPUs / 4, "sockets": 2, "model": c.host.cpuModel, "flags": hostFlags, "mhz": "3000.000", "hvm": "1", "user_hz": 100},
		"loadavg":    []string{"0.10", "0.10", "0.10"},
		"memory":     object{"total": hostMemory, "used": used, "free": hostMemory - used, "available": hostMemory - used},
		"rootfs":     object{"total": hostDisk, "used": hostDisk / 10, "free": hostDisk / 10 * 9, "avail": hostDisk / 10 * 9},
		"boot-info":  object{"mode": "efi", "secureboot": 0},
		"pveversion": "pve-manager/" + s.version() + "/" + repoID,
		"uptime":     secondsSince(c.host.booted),
	}, nil
}

// hostFlags are some of those of a processor without AVX-512.
const hostFlags = "fpu sse2 ssse3 sse4_1 sse4_2 popcnt aes avx avx2 bmi1 bmi2 fma"

func listCPUModels(*call) (any, error) {
	var rows []object
	for name := range strings.FieldsSeq("host max kvm64 qemu64 x86-64-v2 x86-64-v2-AES x86-64-v3 x86-64-v4 EPYC EPYC-Milan Haswell Broadwell Skylake-Client") {
		rows = append(rows, object{"name": name, "custom": 0, "vendor": "default"})
	}
	return shuffled(rows), nil
}

package pve

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"time"
)

const (
	repoID = "42db4a6cf33dac83"

	statsLifetime = 5 * time.Minute
)

func (s *Server) release() string { return map[int]string{8: "8.4", 9: "9.1"}[s.opts.Version] }

func (s *Server) version() string { return s.release() + ".1" }

func (s *Server) clusterRoutes() []route {
	return []route{
		{pattern: "GET /version", handle: func(*call) (any, error) {
			return object{"version": s.version(), "release": s.release(), "repoid": repoID}, nil
		}},
		{pattern: "GET /cluster/status", allow: s.on("/", "Sys.Audit"), handle: s.clusterStatus},
		{pattern: "GET /cluster/resources", params: params{"type": enum("vm storage node sdn")}, handle: s.listResources},
		{pattern: "GET /cluster/nextid", params: params{"vmid": vmID}, handle: s.nextID},
	}
}

// shuffled keeps clients from relying on the order of a list, and is never null.
func shuffled(rows []object) []object {
	rand.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	return append([]object{}, rows...)
}

func (s *Server) clusterStatus(*call) (any, error) {
	rows := []object{{"id": "cluster", "type": "cluster", "name": "lab", "nodes": len(s.hosts), "version": 3, "quorate": bit(s.needQuorum() == nil)}}
	for i, h := range s.hosts {
		rows = append(rows, object{
			"id": "node/" + h.name, "type": "node", "name": h.name, "nodeid": i + 1, "ip": h.address,
			"level": "", "local": bit(h == s.entry()), "online": bit(!h.offline),
		})
	}
	return rows, nil
}

func (s *Server) freeID() int {
	id := 100
	for s.vms[id] != nil {
		id++
	}
	return id
}

func (s *Server) nextID(c *call) (any, error) {
	id := c.int("vmid", s.freeID())
	if s.vms[id] != nil {
		return nil, badParam("vmid", "VM %d already exists", id)
	}
	return strconv.Itoa(id), nil
}

func (s *Server) listResources(c *call) (any, error) {
	wants := func(kind string) bool { return !c.has("type") || c.params["type"] == kind }
	var rows []object
	for _, v := range s.vms {
		if wants("vm") && s.can(c, v.path(), "VM.Audit") {
			row := v.resourceRow()
			if pool := s.accounts.poolOf[v.path()]; pool != "" && s.can(c, "/pool/"+pool, "Pool.Audit") {
				row["pool"] = pool
			}
			rows = append(rows, row)
		}
	}
	for _, h := range s.hosts {
		if wants("node") {
			rows = append(rows, s.nodeRow(c, h))
		}
		for _, st := range s.storages {
			if wants("storage") && st.isOn(h) && s.can(c, st.path(), "Datastore.Audit") {
				rows = append(rows, s.storageResourceRow(st, h))
			}
		}
	}
	return shuffled(rows), nil
}

// resourceRow joins what the cluster file system knows now with what was last measured.
func (v *vm) resourceRow() object {
	row := object{"id": "qemu/" + strconv.Itoa(v.id), "type": "qemu", "vmid": v.id, "node": v.host.name, "status": "unknown"}
	v.config.copyTo(row, "tags", "lock")
	if time.Since(v.measured) < statsLifetime {
		maps.Copy(row, v.stats)
	}
	return row
}

// gatherStats is pvestatd.
func (s *Server) gatherStats() {
	for pause(s.life, s.opts.StatsInterval) {
		s.mu.Lock()
		for _, v := range s.vms {
			if !v.host.offline {
				s.measure(v)
			}
		}
		s.mu.Unlock()
	}
}

func (s *Server) measure(v *vm) {
	now := s.statusRow(v)
	v.stats, v.measured = object{"maxcpu": now["cpus"], "template": 0}, time.Now()
	for _, key := range []string{"name", "status", "cpu", "mem", "maxmem", "disk", "maxdisk", "uptime"} {
		v.stats[key] = now[key]
	}
}

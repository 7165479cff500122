package pve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (s *Server) storageRoutes() []route {
	const at = "/nodes/{node}/storage"
	read := s.on("/storage/{storage}", "Datastore.Audit", "Datastore.AllocateSpace")
	content := enum(contentTypes)
	return []route{
		{pattern: "GET /storage", params: params{"type": text}, handle: s.listStorageConfig},
		{pattern: "GET " + at, handle: s.listStorages,
			params: params{"content": listOf(content), "storage": storageID, "target": dnsName, "enabled": boolean, "format": boolean}},
		{pattern: "GET " + at + "/{storage}/status", allow: read, handle: s.storageStatus},
		{pattern: "GET " + at + "/{storage}/content", allow: read, params: params{"content": content, "vmid": vmID}, handle: s.listContent},
		{pattern: "GET " + at + "/{storage}/content/{volume...}", handle: s.volumeInfo},
		{pattern: "DELETE " + at + "/{storage}/content/{volume...}", params: params{"delay": integer(1, 30)}, handle: s.deleteVolume},
	}
}

func (st *storage) row() object {
	return object{"storage": st.id, "type": st.kind, "content": strings.Join(st.content, ","), "shared": bit(st.shared)}
}

func (s *Server) storageRow(st *storage, h *host) object {
	row, used := st.row(), s.spaceUsed(st, h)
	if !st.isOn(h) {
		row["active"], row["enabled"], row["total"], row["used"], row["avail"] = 0, 0, 0, 0, 0
		return row
	}
	row["active"], row["enabled"] = 1, 1
	row["total"], row["used"], row["avail"] = storageSize, used, storageSize-used
	row["used_fraction"] = float64(used) / float64(storageSize)
	return row
}

func (s *Server) storageResourceRow(st *storage, h *host) object {
	row := st.row()
	row["id"], row["node"] = fmt.Sprintf("storage/%s/%s", h.name, st.id), h.name
	row["type"], row["plugintype"], row["status"] = "storage", st.kind, "unknown"
	if !h.offline {
		row["status"], row["disk"], row["maxdisk"] = "available", s.spaceUsed(st, h), storageSize
	}
	return row
}

func (s *Server) mayList(c *call, st *storage) bool {
	return s.can(c, st.path(), "Datastore.Audit", "Datastore.AllocateSpace")
}

func (s *Server) listStorageConfig(c *call) (any, error) {
	var rows []object
	for _, st := range s.storages {
		if s.mayList(c, st) && (!c.has("type") || c.params["type"] == st.kind) {
			row := st.row()
			if len(st.nodes) > 0 {
				row["nodes"] = strings.Join(st.nodes, ",")
			}
			rows = append(rows, row)
		}
	}
	return shuffled(rows), nil
}

func (s *Server) listStorages(c *call) (any, error) {
	var rows []object
	for _, st := range s.storages {
		if s.mayList(c, st) &&
			(!c.has("storage") || c.params["storage"] == st.id) &&
			(!c.has("content") || slices.ContainsFunc(splitList(c.params["content"]), st.holds)) &&
			(!c.flag("enabled") || st.isOn(c.host)) &&
			(!c.has("target") || c.params["target"] == c.host.name || st.shared && (len(st.nodes) == 0 || slices.Contains(st.nodes, c.params["target"]))) {
			rows = append(rows, s.storageRow(st, c.host))
		}
	}
	return shuffled(rows), nil
}

func (s *Server) storageStatus(c *call) (any, error) {
	st, err := s.storageOn(c.host, c.params["storage"])
	if err != nil {
		return nil, err
	}
	row := s.storageRow(st, c.host)
	delete(row, "storage")
	delete(row, "used_fraction")
	return row, nil
}

func (s *Server) listContent(c *call) (any, error) {
	st, err := s.storageOn(c.host, c.params["storage"])
	if err != nil {
		return nil, err
	}
	var rows []object
	for key, vol := range s.volumes {
		if key != st.key(c.host, key.name) || c.int("vmid", vol.owner) != vol.owner || c.has("content") && c.params["content"] != key.content() {
			continue
		}
		if s.mayRead(c, key) != nil {
			continue
		}
		row := object{"volid": key.volid(), "content": key.content(), "format": key.format(), "size": vol.size, "ctime": vol.created.Unix()}
		if vol.owner != 0 {
			row["vmid"] = vol.owner
		}
		rows = append(rows, row)
	}
	return shuffled(rows), nil
}

// volumeOf reads the path's volume, which is a name or a whole volume id.
func (s *Server) volumeOf(c *call) (volumeKey, error) {
	id, name, whole := strings.Cut(c.params["volume"], ":")
	if !whole {
		id, name = c.params["storage"], id
	}
	if id != c.params["storage"] {
		return volumeKey{}, badParam("volume", "storage ID mismatch (%s != %s)", id, c.params["storage"])
	}
	return s.locate(c.host, id+":"+name)
}

func (s *Server) mayRead(c *call, key volumeKey) error {
	if s.can(c, key.storage.path(), "Datastore.Allocate") {
		return nil
	}
	if vol := s.volumes[key]; vol != nil && vol.owner != 0 {
		return s.need(c, fmt.Sprintf("/vms/%d", vol.owner), "VM.Config.Disk")
	}
	return s.need(c, key.storage.path(), "Datastore.AllocateSpace", "Datastore.Audit")
}

func (s *Server) volumeInfo(c *call) (any, error) {
	key, err := s.volumeOf(c)
	if err != nil {
		return nil, err
	}
	if err := s.mayRead(c, key); err != nil {
		return nil, err
	}
	vol := s.volumes[key]
	if vol == nil {
		return nil, die("volume_size_info on '%s' failed - no format", key.volid())
	}
	return object{"path": key.file(), "format": key.format(), "size": vol.size, "used": vol.size}, nil
}

func (s *Server) deleteVolume(c *call) (any, error) {
	key, err := s.volumeOf(c)
	if err != nil {
		return nil, err
	}
	if err := s.need(c, key.storage.path(), "Datastore.Allocate"); err != nil {
		return nil, err
	}
	var owner *vm
	if vol := s.volumes[key]; vol != nil {
		owner = s.vms[vol.owner]
	}
	if owner != nil {
		s.noteTouch(c, owner)
	}
	return s.answerWithin(s.fork(c, c.host, "imgdel", key.storage.id, func(*task) error {
		s.toil()
		switch {
		case owner != nil && s.running(owner):
			return die("volume '%s' is in use", key.volid())
		case s.volumes[key] == nil && key.storage.dir == "":
			return die("no such logical volume pve/%s", key.name)
		}
		s.erase(key, guest.Client)
		return nil
	}), c.int("delay", 0))
}

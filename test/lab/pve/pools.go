package pve

import "strconv"

var poolID = format(`[\w.-]+(/[\w.-]+){0,2}`, "pool name contains invalid characters")

func (s *Server) poolRoutes() []route {
	return []route{
		{pattern: "GET /pools", params: params{"poolid": poolID, "type": enum("qemu lxc storage")}, handle: s.listPools},
		{pattern: "PUT /pools", allow: s.on("/pool/{poolid}", "Pool.Allocate"), handle: s.updatePool,
			params: params{"poolid": poolID.required(), "vms": listOf(vmID), "comment": text}.with("delete allow-move", boolean)},
	}
}

// needOnVM also goes by the pool that a new VM is to join.
func (s *Server) needOnVM(c *call, privilege string) error {
	if c.has("pool") && s.can(c, "/pool/"+c.params["pool"], privilege) {
		return nil
	}
	return s.need(c, "/vms/"+c.params["vmid"], privilege)
}

func (s *Server) listPools(c *call) (any, error) {
	if name := c.params["poolid"]; name != "" {
		if err := s.need(c, "/pool/"+name, "Pool.Audit"); err != nil {
			return nil, err
		}
		if !s.accounts.pools[name] {
			return nil, die("pool '%s' does not exist", name)
		}
		var members []object
		for _, v := range s.vms {
			if s.accounts.poolOf[v.path()] == name {
				members = append(members, v.resourceRow())
			}
		}
		return []object{{"poolid": name, "members": shuffled(members)}}, nil
	}
	var rows []object
	for name := range s.accounts.pools {
		if s.can(c, "/pool/"+name, "Pool.Audit") {
			rows = append(rows, object{"poolid": name})
		}
	}
	return shuffled(rows), nil
}

func (s *Server) updatePool(c *call) (any, error) {
	name := c.params["poolid"]
	if !s.accounts.pools[name] {
		return nil, die("update pools failed: pool '%s' does not exist", name)
	}
	for _, text := range splitList(c.params["vms"]) {
		id, _ := strconv.Atoi(text)
		v := s.vms[id]
		if v == nil {
			return nil, die("update pools failed: no such VMID '%d'", id)
		}
		if err := s.need(c, v.path(), "Permissions.Modify", "VM.Allocate"); err != nil {
			return nil, err
		}
		if c.token.ID != rootUser {
			s.noteTouch(c, v)
		}
		switch old := s.accounts.poolOf[v.path()]; {
		case c.flag("delete") && old != name:
			return nil, die("update pools failed: VM %d is not a pool member", id)
		case c.flag("delete"):
			delete(s.accounts.poolOf, v.path())
		case old == name:
			return nil, die("update pools failed: VM %d is already a pool member", id)
		case old != "" && !c.flag("allow-move"):
			return nil, die("update pools failed: VM %d belongs already to pool '%s' and 'allow-move' is not set", id, old)
		case old != "" && !s.can(c, "/pool/"+old, "Pool.Allocate"):
			return nil, s.need(c, "/pool/"+old, "Pool.Allocate")
		default:
			s.accounts.poolOf[v.path()] = name
		}
	}
	return nil, nil
}

func (s *Server) addPool(v config) (string, error) {
	if s.accounts.pools[v["poolid"]] {
		return "", die("create pool failed: pool '%s' already exists", v["poolid"])
	}
	s.accounts.pools[v["poolid"]] = true
	return "", nil
}

func (s *Server) modifyPool(v config) (string, error) {
	_, err := s.updatePool(&call{token: Token{ID: rootUser}, params: v})
	return "", err
}

package pve

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// A route is one method of the API.
type route struct {
	// pattern is "METHOD /path". A {name} matches one segment, and a last {name...} all that remain.
	pattern string
	// allow is nil when any token may call.
	allow  permission
	params params
	handle func(*call) (any, error)
	// local routes are served by the entry node although their path names another.
	local bool

	// published is nil without a schema.
	published params
	method    string
	segments  []string
}

func (s *Server) routeTable() []route {
	routes := slices.Concat(
		s.accessRoutes(),
		s.clusterRoutes(),
		s.nodeRoutes(),
		s.networkRoutes(),
		s.storageRoutes(),
		s.transferRoutes(),
		s.qemuRoutes(),
		s.configRoutes(),
		s.diskRoutes(),
		s.powerRoutes(),
		s.migrationRoutes(),
		s.agentRoutes(),
		s.taskRoutes(),
		s.sdnRoutes(),
		s.sdnObjectRoutes(),
		s.firewallRoutes(),
		s.pciRoutes(),
		s.poolRoutes(),
	)
	var table []route
	for i := range routes {
		r := &routes[i]
		method, path, _ := strings.Cut(r.pattern, " ")
		r.method, r.segments = method, segments(path)
		all := params{}
		maps.Copy(all, r.params)
		for _, segment := range r.segments {
			if name := strings.Trim(segment, "{.}"); name != segment {
				all[name] = pathParam(name)
			}
		}
		r.params = all
		var exists bool
		if r.published, exists = s.opts.Schema.describe(r); exists {
			table = append(table, *r)
		}
	}
	return table
}

func pathParam(name string) param {
	return params{
		"node": dnsName, "vmid": vmID, "storage": storageID, "volume": text, "upid": text, "pos": natural, "id": configID,
		"controller": controllerID, "zone": sdnID, "vnet": sdnID, "subnet": subnetID,
	}[name]
}

func segments(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// match returns the parameters in the path.
func (r *route) match(path []string) (map[string]string, bool) {
	if len(path) < len(r.segments) {
		return nil, false
	}
	values := map[string]string{}
	for i, want := range r.segments {
		switch name := strings.Trim(want, "{.}"); {
		case strings.HasSuffix(want, "...}"):
			values[name] = strings.Join(path[i:], "/")
			return values, true
		case name != want:
			values[name] = path[i]
		case want != path[i]:
			return nil, false
		}
	}
	return values, len(path) == len(r.segments)
}

func (s *Server) dispatch(c *call) (any, error) {
	path := segments(c.path)
	for i := range s.routes {
		if r := &s.routes[i]; r.method == c.method {
			if inPath, ok := r.match(path); ok {
				return s.follow(r, c, inPath)
			}
		}
	}
	return nil, &apiError{status: http.StatusNotImplemented, message: fmt.Sprintf("Method '%s' not implemented", c), breach: true}
}

// follow makes the checks in the server's order: permission, forwarding, parameters.
func (s *Server) follow(r *route, c *call, inPath map[string]string) (any, error) {
	for name, value := range inPath {
		if c.has(name) && c.params[name] != value {
			return nil, badParam(name, "duplicate parameter (already defined in URI) with conflicting values!")
		}
		c.params[name] = value
	}
	if r.allow != nil {
		if err := r.allow(c); err != nil {
			return nil, err
		}
	}
	if name, ok := inPath["node"]; ok {
		if c.host = s.hostNamed(name); c.host == nil {
			return nil, die("hostname lookup '%s' failed - failed to get address info for: %[1]s: Name or service not known", name)
		}
		if c.host.offline && !r.local {
			return nil, unreachable()
		}
	}
	defer s.occupy(r, c)()
	problems := r.params.verify(c.params)
	if r.published != nil {
		maps.Copy(problems, r.published.verify(c.params))
	}
	if len(problems) > 0 {
		err := badParams(problems)
		err.breach = true
		return nil, err
	}
	return r.handle(c)
}

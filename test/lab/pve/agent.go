package pve

import (
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (s *Server) agentRoutes() []route {
	privileges := []string{"VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"}
	if s.opts.Version < 9 {
		privileges = []string{"VM.Monitor"}
	}
	return []route{{
		pattern: "GET " + vmRoute + "/agent/network-get-interfaces",
		allow:   s.on("/vms/{vmid}", privileges...),
		handle:  s.reading(s.agentInterfaces),
	}}
}

func (s *Server) agentInterfaces(_ *call, v *vm) (any, error) {
	if !v.config.hasAgent() {
		return nil, die("No QEMU guest agent configured")
	}
	if !s.running(v) {
		return nil, die("VM %d is not running", v.id)
	}
	links, answered := s.awaitAgent(v)
	if !answered {
		return nil, die("QEMU guest agent is not running")
	}
	rows := []object{}
	for _, link := range links {
		row := object{"name": link.Name, "hardware-address": link.MAC}
		var addresses []object
		for _, address := range link.Addresses {
			kind := "ipv6"
			if address.Addr().Is4() {
				kind = "ipv4"
			}
			addresses = append(addresses, object{"ip-address": address.Addr(), "ip-address-type": kind, "prefix": address.Bits()})
		}
		if addresses != nil {
			row["ip-addresses"] = addresses
		}
		rows = append(rows, row)
	}
	return object{"result": rows}, nil
}

// agentPatience is how long the ping before each command waits.
const agentPatience = 3 * time.Second

// awaitAgent also gets its answer from an agent that starts meanwhile, since the ping waits in QEMU's socket.
func (s *Server) awaitAgent(v *vm) (links []guest.Interface, answered bool) {
	for asked := time.Now(); time.Since(asked) < agentPatience && s.life.Err() == nil; s.sleep(25 * time.Millisecond) {
		if machine := v.guest; machine != nil {
			if s.unlocked(func() { links, answered = machine.Interfaces() }); answered {
				break
			}
		}
	}
	return links, answered
}

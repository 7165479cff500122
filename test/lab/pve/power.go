package pve

import (
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (s *Server) powerRoutes() []route {
	const at = vmRoute + "/status"
	power := s.on("/vms/{vmid}", "VM.PowerMgmt")
	wait := params{"timeout": natural}
	return []route{
		{pattern: "GET " + at + "/current", allow: s.on("/vms/{vmid}", "VM.Audit"), handle: s.reading(s.currentStatus)},
		{pattern: "POST " + at + "/start", allow: power, params: wait.with("skiplock", boolean), handle: s.changing(s.viaHA("hastart", s.start))},
		{pattern: "POST " + at + "/stop", allow: power, params: wait.with("skiplock keepActive overrule-shutdown", boolean), handle: s.changing(s.viaHA("hastop", s.stop))},
		{pattern: "POST " + at + "/shutdown", allow: power, params: wait.with("skiplock keepActive forceStop", boolean), handle: s.changing(s.viaHA("hastop", s.shutdown))},
		{pattern: "POST " + at + "/reboot", allow: power, params: wait, handle: s.changing(s.reboot)},
	}
}

func (s *Server) statusRow(v *vm) object {
	running := s.running(v)
	row := object{
		"vmid": v.id, "name": v.name(), "status": "stopped", "cpus": v.config.cpus(), "maxmem": v.config.memory(),
		"maxdisk": 0, "cpu": 0, "mem": 0, "disk": 0, "netin": 0, "netout": 0, "uptime": 0,
	}
	v.config.copyTo(row, "tags", "lock")
	for _, key := range bootOrder(v.config["boot"]) {
		if disk := s.diskIn(v, key); disk != nil {
			row["maxdisk"] = disk.size
			break
		}
	}
	if running {
		maps.Copy(row, object{"status": "running", "pid": 10000 + v.id, "cpu": 0.02, "mem": v.config.memory() / 2, "uptime": secondsSince(v.started)})
	}
	return row
}

func (s *Server) currentStatus(_ *call, v *vm) (any, error) {
	row := s.statusRow(v)
	row["qmpstatus"], row["ha"] = row["status"], object{"managed": bit(v.ha)}
	if v.config.hasAgent() {
		row["agent"] = 1
	}
	return row, nil
}

func (s *Server) start(c *call, v *vm) (any, error) {
	if err := s.needQuorum(); err != nil {
		return nil, err
	}
	return s.forkOn(c, v, "qmstart", func(*task) error { return s.powerOn(v) })
}

func (s *Server) stop(c *call, v *vm) (any, error) {
	if c.flag("overrule-shutdown") {
		s.abortTasks(v, "qmshutdown")
	}
	return s.forkOn(c, v, "qmstop", func(*task) error {
		s.powerOff(v, guest.Client)
		return nil
	})
}

func (s *Server) abortTasks(v *vm, kind string) {
	for _, t := range s.tasks {
		if t.kind == kind && t.id == strconv.Itoa(v.id) {
			t.abort()
		}
	}
}

func (s *Server) shutdown(c *call, v *vm) (any, error) {
	return s.forkOn(c, v, "qmshutdown", func(t *task) error { return s.askToPowerOff(c, t, v) })
}

// askToPowerOff waits in vain for a guest that is hung or never booted.
func (s *Server) askToPowerOff(c *call, t *task, v *vm) error {
	button, slow := v.guest.(guest.PowerButton)
	if s.running(v) && (v.guest == nil || v.hung || slow) {
		ctx, cancel := context.WithTimeout(t.ctx, time.Duration(c.int("timeout", 60))*time.Second)
		defer cancel()
		var off bool
		s.unlocked(func() {
			if off = slow && button.Shutdown(ctx); !off {
				<-ctx.Done()
			}
		})
		if t.ctx.Err() != nil {
			return die("received interrupt")
		}
		if !off && !c.flag("forceStop") {
			return die("VM quit/powerdown failed - got timeout")
		}
	}
	s.powerOff(v, guest.Client)
	return nil
}

func (s *Server) reboot(c *call, v *vm) (any, error) {
	if !s.running(v) {
		return nil, die("VM %d not running", v.id)
	}
	return s.forkOn(c, v, "qmreboot", func(t *task) error {
		if err := s.askToPowerOff(c, t, v); err != nil {
			return err
		}
		// A daemon starts the VM again, after this task has ended.
		_, err := s.forkOn(&call{token: Token{ID: "root@pam"}}, v, "qmstart", func(*task) error { return s.powerOn(v) })
		return err
	})
}

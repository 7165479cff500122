package openstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const followInterval = 200 * time.Millisecond

// A server is what Nova tells an administrator.
type server struct {
	ID, Name, Status string
	Task             string `json:"OS-EXT-STS:task_state"`
	Zone             string `json:"OS-EXT-AZ:availability_zone"`
	Hostname         string `json:"OS-EXT-SRV-ATTR:hostname"`
	UserData         []byte `json:"OS-EXT-SRV-ATTR:user_data"`
	RootDevice       string `json:"OS-EXT-SRV-ATTR:root_device_name"`
	ConfigDrive      string `json:"config_drive"`
	// Image is an object, or an empty string for a server on a volume.
	Image  any
	Flavor struct {
		Name             string `json:"original_name"`
		VCPUs, RAM, Disk int
	}
	Volumes []struct{ ID string } `json:"os-extended-volumes:volumes_attached"`
	// Addresses is kept as it came, since its order is that of the cards.
	Addresses json.RawMessage
	Metadata  map[string]string
	Tags      []string
}

func (c *Cloud) listServers() ([]server, error) {
	return list[server](c.admin, nova, "/servers/detail?all_tenants=1", "servers")
}

// An instance is the hypervisor's side of a server that has been ACTIVE.
type instance struct {
	// machine is nil if the disk holds no Talos.
	machine  guest.Machine
	hardware guest.Hardware
	diskGiB  int
	// on is what Nova last said. halted means that the power was cut here, and Nova is yet to say so.
	on, halted, hung bool
}

func (i *instance) powerOff(by guest.Actor) {
	if i.halted = true; i.machine != nil && i.machine.Running() {
		i.machine.PowerOff(by)
	}
}

func (i *instance) destroy(by guest.Actor) {
	if i.halted = true; i.machine != nil {
		i.machine.Destroy(by)
		i.machine = nil
	}
}

func (i *instance) hang(hung bool) {
	if i.hung = hung; i.machine != nil {
		i.machine.Hang(hung)
	}
}

// witness acts on a write before its client hears of it, so that a machine is judged as it was at that moment.
func (c *Cloud) witness(w write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	parts := strings.Split(strings.Trim(w.path, "/"), "/")
	for i, part := range parts {
		// Detaching a volume does it no harm.
		if what, ok := c.foreign[part]; ok && parts[i-1] != "os-volume_attachments" {
			c.opts.Violation(fmt.Sprintf("the foreign %s was changed: %s %s", what, w.method, w.path))
		}
	}
	if w.service == neutron || w.service == octavia {
		c.wiringStale.Store(true)
	}
	if w.service != nova {
		return
	}
	c.serversStale.Store(true)
	if len(parts) < 3 || parts[1] != "servers" || c.instances[parts[2]] == nil {
		return
	}
	i := c.instances[parts[2]]
	var action map[string]json.RawMessage
	if slices.Equal(parts[3:], []string{"action"}) {
		_ = json.Unmarshal(w.body, &action) // Nova has parsed it.
	}
	switch {
	case w.method == http.MethodDelete && len(parts) == 3, action["forceDelete"] != nil:
		i.destroy(guest.Client)
	case action["os-stop"] != nil:
		i.powerOff(guest.Client)
	case action["reboot"] != nil, action["os-start"] != nil:
		// The time without power can fall between two looks.
		i.powerOff(guest.Client)
		i.on = false
	}
}

// follow keeps the machines and the forwarding in step with the services. It asks those only after a write,
// until they have settled, and rests for longer than it worked: they are short of processor time as it is.
func (c *Cloud) follow() {
	for rest := followInterval; kube.Sleep(c.ctx, rest); {
		began := time.Now()
		if err := c.catchUp(); err != nil && c.ctx.Err() == nil {
			log.Printf("openstack: %v", err)
		}
		rest = min(max(followInterval, 2*time.Since(began)), 10*followInterval)
	}
}

func (c *Cloud) catchUp() error {
	c.following.Lock()
	defer c.following.Unlock()
	defer c.forward()
	err := c.reportShutdowns()
	if c.serversStale.Swap(false) {
		pending, failure := c.followServers()
		if err = errors.Join(err, failure); pending || failure != nil {
			c.serversStale.Store(true)
		}
	}
	if c.wiringStale.Load() {
		err = errors.Join(err, c.followWiring())
	}
	return err
}

func (c *Cloud) followWiring() error {
	c.wiringStale.Store(false)
	pending, err := c.readWiring()
	if pending || err != nil {
		c.wiringStale.Store(true)
	}
	return err
}

// followServers reports whether a server is still changing.
func (c *Cloud) followServers() (pending bool, err error) {
	servers, err := c.listServers()
	if err != nil {
		return false, err
	}
	var starting []server
	listed := map[string]bool{}
	c.mu.Lock()
	for _, s := range servers {
		listed[s.ID] = true
		pending = pending || s.Task != "" || s.Status == "BUILD"
		switch i := c.instances[s.ID]; {
		case s.Status == "ACTIVE" && s.Task == "" && (i == nil || !i.on):
			starting = append(starting, s)
		case s.Status == "SHUTOFF" && i != nil && i.on:
			i.powerOff(guest.Client)
			i.on = false
		}
	}
	unlisted := slices.DeleteFunc(slices.Collect(maps.Keys(c.instances)), func(id string) bool { return listed[id] })
	c.mu.Unlock()

	for _, id := range unlisted {
		if err := c.dropIfDeleted(id); err != nil {
			return false, err
		}
	}
	if len(starting) > 0 {
		if err := c.followWiring(); err != nil {
			return false, err
		}
	}
	for _, s := range starting {
		err = errors.Join(err, c.powerOn(s))
	}
	return pending, err
}

// dropIfDeleted asks for the server itself, because a listing can end early while Nova schedules another.
func (c *Cloud) dropIfDeleted(id string) error {
	if err := c.admin.call(http.MethodGet, nova, "/servers/"+id, nil, nil); !gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
		c.serversStale.Store(true)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances[id].destroy(guest.Client)
	delete(c.instances, id)
	c.wiringStale.Store(true)
	return nil
}

// reportShutdowns stops the servers whose guests have switched themselves off, as Nova does when its hypervisor tells it.
func (c *Cloud) reportShutdowns() (err error) {
	var ids []string
	c.mu.Lock()
	for id, i := range c.instances {
		if i.on && !i.halted && i.machine != nil && !i.machine.Running() {
			i.halted, ids = true, append(ids, id)
		}
	}
	c.mu.Unlock()
	for _, id := range ids {
		err = errors.Join(err, c.stopServer(id))
	}
	return err
}

func (c *Cloud) stopServer(id string) error {
	defer c.serversStale.Store(true)
	return c.admin.call(http.MethodPost, nova, "/servers/"+id+"/action", object{"os-stop": nil}, nil)
}

// liveAddresses are those at which a health check could get an answer.
func (c *Cloud) liveAddresses() map[netip.Addr]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	live := map[netip.Addr]bool{}
	for _, i := range c.instances {
		for _, nic := range i.hardware.NICs {
			if i.machine != nil && i.machine.Running() && !i.hung {
				live[nic.Lease.Addr()] = true
			}
		}
	}
	return live
}

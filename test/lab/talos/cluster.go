package talos

import (
	"bytes"
	"cmp"
	"context"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/config"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// A cluster runs what Talos runs once by election: the VIP, the controller-manager and the scheduler.
type cluster struct {
	w     *World
	id    string
	dir   string
	end   context.CancelFunc
	alarm kube.Alarm
	watch kube.Watch

	// The world's lock guards these.
	machines      map[*machine]bool
	controlPlanes []*machine
	holders       map[netip.Addr]*node
	processes     map[string]*kube.Process

	// Only the cluster's loop uses these.
	vips map[netip.Addr]*kube.Proxy
	// balancer leads the controllers and the watch to an API server that works, as KubePrism does.
	balancer  *kube.Proxy
	balanced  *node
	stopWatch func()
	// watchCAs are those that the watch has connected with.
	watchCAs []byte
	rendered map[string]rendering
}

// A server is a control plane whose etcd has quorum, at one moment.
type server struct {
	node    *node
	config  config.Provider
	address netip.AddrPort
	vips    []netip.Addr
	// passed holds the VIPs that its network lets through.
	passed []netip.Addr
	ready  bool
	// runs has the config of each controller that works on it.
	runs map[string]config.Provider
}

// joinCluster needs the lock, as do leaveCluster, wake and signer.
func (m *machine) joinCluster(cfg config.Provider) {
	id := cmp.Or(cfg.Cluster().ID(), cfg.Machine().Security().Token())
	if m.cluster != nil && m.cluster.id != id && m.node.kubelet == nil {
		m.leaveCluster()
	}
	if m.cluster == nil {
		if m.w.clusters[id] == nil {
			m.w.clusters[id] = m.w.newCluster(id, cmp.Or(cfg.Cluster().Name(), "unnamed"))
		}
		m.cluster = m.w.clusters[id]
		m.cluster.machines[m] = true
	}
	if isControlPlane(cfg) && !slices.Contains(m.cluster.controlPlanes, m) {
		m.cluster.controlPlanes = append(m.cluster.controlPlanes, m)
	}
	m.cluster.confirmViolations(m.node.bootedAt)
	m.cluster.wake()
}

func (m *machine) leaveCluster() {
	c := m.cluster
	if c == nil {
		return
	}
	m.cluster = nil
	delete(c.machines, m)
	c.controlPlanes = slices.DeleteFunc(c.controlPlanes, func(other *machine) bool { return other == m })
	if len(c.machines) == 0 {
		c.withdrawViolations()
		delete(c.w.clusters, c.id)
		c.end()
	}
}

func (c *cluster) wake() {
	if c != nil {
		c.alarm.Ring()
	}
}

// signer returns the config of a control plane that is up and accepts the asker, or nil.
func (c *cluster) signer(accepts func(config.Provider) bool) config.Provider {
	if c == nil {
		return nil
	}
	for _, m := range c.controlPlanes {
		if m.live() && isControlPlane(m.node.config) && m.node.network.address.IsValid() && accepts(m.node.config) {
			return m.node.config
		}
	}
	return nil
}

func (w *World) newCluster(id, name string) *cluster {
	ctx, end := context.WithCancel(w.ctx)
	c := &cluster{
		w: w, id: id, dir: w.folder("clusters", name), end: end, alarm: kube.NewAlarm(),
		machines: map[*machine]bool{}, holders: map[netip.Addr]*node{}, processes: map[string]*kube.Process{},
		vips: map[netip.Addr]*kube.Proxy{}, rendered: map[string]rendering{},
	}
	w.spawn(func() {
		for c.alarm.Sleep(ctx, pollInterval) {
			servers := c.servers()
			c.placeVIPs(servers)
			c.runControllers(ctx, slices.DeleteFunc(servers, func(s server) bool { return !s.ready }))
		}
		c.placeVIPs(nil)
		c.runControllers(ctx, nil)
	})
	return c
}

func (c *cluster) logf(format string, args ...any) { appendLog(c.dir, format, args...) }

func (c *cluster) servers() []server {
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	var servers []server
	for _, m := range c.controlPlanes {
		if n := m.node; m.live() && n.quorum().holds() {
			runs := map[string]config.Provider{}
			for name, trial := range n.trials {
				if trial.passed() {
					runs[name] = n.podsConfig
				}
			}
			servers = append(servers, server{n, n.config, n.apiServerAddress(n.network, n.config), n.network.vips, n.network.passedVIPs(), n.apiServer.Ready(), runs})
		}
	}
	return servers
}

// placeVIPs leaves each VIP with its holder for as long as that has quorum, even while its API server restarts.
func (c *cluster) placeVIPs(servers []server) {
	chosen := map[netip.Addr]server{}
	for _, s := range servers {
		for _, vip := range s.vips {
			rival, contested := chosen[vip]
			if !contested || c.holders[vip] == s.node || (c.holders[vip] != rival.node && s.ready && !rival.ready) {
				chosen[vip] = s
			}
		}
	}
	for vip, proxy := range c.vips {
		if !slices.Contains(chosen[vip].passed, vip) {
			proxy.Close()
			delete(c.vips, vip)
		}
	}
	holders := map[netip.Addr]*node{}
	for vip, s := range chosen {
		holders[vip] = s.node
		moved := c.holders[vip] != s.node
		if moved {
			c.logf("%s holds the VIP %s", s.node.m.name, vip)
		}
		if proxy := c.vips[vip]; proxy != nil {
			proxy.Point(s.address)
		} else if c.w.opts.Net.Contains(vip) && slices.Contains(s.passed, vip) {
			if listener, err := s.node.listen(netip.AddrPortFrom(vip, apiServerPort(s.config))); err == nil {
				c.vips[vip] = kube.NewProxy(listener, s.address)
			} else if moved {
				c.logf("VIP: %v", err)
			}
		}
	}
	c.w.locked(func() { c.holders = holders })
}

// runControllers keeps the controllers running while any API server works, and only then.
func (c *cluster) runControllers(ctx context.Context, servers []server) {
	if len(servers) > 0 && !c.balance(ctx, servers) {
		return
	}
	c.runController(ctx, "kube-controller-manager", kube.ControllerManager, slices.DeleteFunc(slices.Clone(servers), func(s server) bool {
		return s.config.Machine().Controlplane().ControllerManager().Disabled()
	}))
	c.runController(ctx, "kube-scheduler", kube.Scheduler, slices.DeleteFunc(slices.Clone(servers), func(s server) bool {
		return s.config.Machine().Controlplane().Scheduler().Disabled()
	}))
	if len(servers) == 0 && c.balancer != nil {
		c.stopWatch()
		c.balancer.Close()
		c.balancer = nil
		clear(c.rendered)
	}
}

func (c *cluster) balance(ctx context.Context, servers []server) bool {
	s := servers[max(0, slices.IndexFunc(servers, func(s server) bool { return s.node == c.balanced }))]
	c.balanced = s.node
	if c.balancer == nil {
		listener, err := kube.Listen(netip.AddrPortFrom(c.w.opts.Net.Masked().Addr().Next(), 0))
		if err != nil {
			c.logf("%v", err)
			return false
		}
		c.balancer, c.watchCAs, c.stopWatch = kube.NewProxy(listener), nil, func() {}
	}
	c.balancer.Point(s.address)
	if cas := kube.Bundle(s.config.Cluster().IssuingCA(), s.config.Cluster().AcceptedCAs()); !bytes.Equal(cas, c.watchCAs) {
		c.stopWatch()
		ctx, cancel := context.WithCancel(ctx)
		stopped, address := make(chan struct{}), c.balancer.Address()
		c.watchCAs, c.stopWatch = cas, func() { cancel(); <-stopped }
		go func() {
			defer close(stopped)
			if err := c.watch.Run(ctx, address, s.config); err != nil {
				c.logf("watch: %v", err)
			}
		}()
	}
	return true
}

// A rendering remembers which configs a controller was last checked against.
type rendering []config.Provider

// runController keeps the process that runs if any control plane's config still asks for it, as a leader would stay.
func (c *cluster) runController(ctx context.Context, name string, render func(kube.Site, config.Provider) (kube.Program, error), servers []server) {
	var configs rendering
	for _, s := range servers {
		if cfg := s.runs[name]; cfg != nil {
			configs = append(configs, cfg)
		}
	}
	if slices.Equal(configs, c.rendered[name]) {
		return
	}
	c.rendered[name] = configs
	running := c.processes[name]
	var programs []kube.Program
	for _, cfg := range configs {
		program, err := render(kube.Site{Root: filepath.Join(c.dir, name), Tools: c.w.opts.Tools, Server: c.balancer.Address()}, cfg)
		if err != nil {
			c.logf("%v", err)
		} else if running != nil && running.Same(program) {
			return
		} else {
			programs = append(programs, program)
		}
	}
	running.Stop()
	if running = nil; len(programs) > 0 {
		running = programs[0].Start(ctx, new(kube.Pause), c.logf)
	}
	c.w.locked(func() { c.processes[name] = running })
}

// holder returns the node that has a VIP, or nil. It needs the lock.
func (c *cluster) holder(vip netip.Addr) *node {
	if c == nil {
		return nil
	}
	return c.holders[vip]
}

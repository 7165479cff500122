package talos

import (
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configloader"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

func (w *World) hasRealNodes() bool { return w.opts.Claim != nil }

// claim puts a node's addresses on the network that it shares with real nodes. On loopback they are all there.
func (n *node) claim(addresses []netip.Addr) {
	for _, address := range addresses {
		if !n.w.hasRealNodes() || !n.w.opts.Net.Contains(address) {
			continue
		}
		n.w.locked(func() { n.w.claimed[address] = true })
		if err := n.w.opts.Claim(address); err != nil {
			n.m.logf("%v", err)
		}
	}
}

// SeedsControlPlane reports whether the CDs hold the config of a control plane that can run etcd.
func SeedsControlPlane(cds [][]byte) bool {
	volume := findCidata(cds)
	if volume == nil {
		return false
	}
	cfg, err := configloader.NewFromBytes(volume.userData())
	return err == nil && cfg.RawV1Alpha1() != nil && isControlPlane(cfg) && cfg.Cluster().Etcd().CA() != nil
}

// Attend runs the controller manager and the scheduler of a cluster of real control planes, and watches its pods for JudgeReal.
// Only the secrets and the version of the config count.
func (w *World) Attend(cfg config.Provider, server netip.AddrPort) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &cluster{w: w, dir: w.folder("clusters", cfg.Cluster().Name())}
	site := func(name string) kube.Site {
		return kube.Site{Root: filepath.Join(c.dir, name), Tools: w.opts.Tools, Server: server}
	}
	manager, err := kube.ControllerManager(site("kube-controller-manager"), cfg)
	if err != nil {
		return err
	}
	scheduler, err := kube.Scheduler(site("kube-scheduler"), cfg)
	if err != nil {
		return err
	}
	w.real = c
	w.spawn(func() {
		ctx := w.ctx
		// Clients that start early would back off for long. Each handshake is hard work for an emulated processor.
		kube.AwaitAPIServer(ctx, server, cfg, 5*time.Second)
		defer manager.Start(ctx, new(kube.Pause), c.logf).Stop()
		defer scheduler.Start(ctx, new(kube.Pause), c.logf).Stop()
		if err := c.watch.Run(ctx, server, cfg); err != nil {
			c.logf("watch: %v", err)
		}
	})
	return nil
}

// JudgeReal is called when the client disrupts a real node. Its pods are known from Kubernetes.
func (w *World) JudgeReal(name, uuid string, disrupted guest.Disruption, running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	how, clusters := disruption(disrupted), slices.Collect(maps.Values(w.clusters))
	if w.real != nil {
		clusters = append(clusters, w.real)
	}
	for _, c := range clusters {
		node, pods := c.watch.Machine(uuid)
		if node == nil {
			continue
		}
		controlPlanes := slices.DeleteFunc(c.watch.Nodes(), func(n *corev1.Node) bool {
			_, labelled := n.Labels[constants.LabelNodeRoleControlPlane]
			return !labelled
		})
		lone := len(controlPlanes) == 1 && controlPlanes[0].Name == node.Name
		switch {
		case lone && how.erases():
			c.withdrawViolations()
		case running && !lone && len(pods) > 0:
			text := name + " was " + string(how) + " while it held evictable pods: " + strings.Join(pods, ", ")
			w.violations = append(w.violations, violation{text: text, at: time.Now(), teardown: c})
		}
	}
}

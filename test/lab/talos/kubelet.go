package talos

import (
	"bytes"
	"net/netip"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// configureKubelet gives the kubelet the last settings that Talos could use, and the rest of the config as it is.
func (n *node) configureKubelet(cfg config.Provider, done *progress) {
	tookUp := done.kubeletSpec.run(n, cfg)
	used := done.kubeletSpec.used
	if used == nil || !tookUp && done.kubeletSource == cfg {
		return
	}
	done.kubeletSource, done.kubeletConfig = cfg, cfg
	if used != cfg {
		// The edit cannot fail.
		done.kubeletConfig, _ = cfg.PatchV1Alpha1(func(c *v1alpha1.Config) error {
			c.MachineConfig.MachineKubelet = used.RawV1Alpha1().MachineConfig.MachineKubelet
			return nil
		})
	}
	n.publishKubelet(done.kubeletConfig)
	done.kubeletService = service{state: serviceRunning}
	if err := kube.CheckKubeletFlags(used); err != nil {
		done.kubeletService = crashLooping("kubelet", `"command failed" err="`+err.Error()+`"`)
	}
	if !kube.IsPublished(used.Machine().Kubelet().Image()) {
		done.kubeletService = service{state: servicePreparing, event: "Running pre state"}
	}
}

func (n *node) runKubelet(cfg config.Provider, done *progress) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.m.node != n {
		return
	}
	// A kubelet keeps its certificate for as long as its config accepts that CA.
	if ca := n.m.kubeletCA; ca == nil || !bytes.Contains(kube.Bundle(cfg.Cluster().IssuingCA(), cfg.Cluster().AcceptedCAs()), ca.Crt) {
		n.m.kubeletCA = nil
		if signer := n.m.cluster.signer(func(theirs config.Provider) bool {
			ours, wanted := cfg.Cluster().Token(), theirs.Cluster().Token()
			return ours.ID() == wanted.ID() && ours.Secret() == wanted.Secret()
		}); signer != nil {
			n.m.kubeletCA = signer.Cluster().IssuingCA()
		}
	}
	if n.m.kubeletCA == nil || done.kubeletConfig == nil {
		return
	}
	host := kube.Host{
		Name: n.network.nodename, UUID: n.hardware.UUID, BootID: n.bootID, TalosVersion: n.image.Version, Address: n.network.kubeletAddress,
		Cores: n.hardware.Cores, MemoryMiB: n.hardware.MemoryMiB, DiskGiB: n.hardware.DiskGiB,
		Extensions: extensionsOf(n.image), Config: done.kubeletConfig, Issuer: n.m.kubeletCA, StaticPods: n.staticPods(done),
		Down: done.kubeletService.state != serviceRunning, Detour: n.detour,
	}
	n.m.nodeName = host.Name
	if n.kubelet != nil {
		n.kubelet.Set(host)
		return
	}
	kubelet := kube.NewKubelet(host, &n.m.cluster.watch, &n.m.pause, n.m.logf, n.alarm.Ring)
	n.kubelet = kubelet
	n.tasks.Go(func() { kubelet.Run(n.ctx) })
}

// detour is KubePrism's way round an endpoint that leads to a control plane whose API server is down. It knows the
// other control planes from the discovery service.
func (n *node) detour(endpoint netip.Addr) (server netip.AddrPort, ok bool) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	holder := n.m.cluster.holder(endpoint)
	if holder == nil || holder.apiServer.Ready() || !n.config.Machine().Features().KubePrism().Enabled() || !n.config.Cluster().Discovery().Enabled() {
		return server, false
	}
	for _, m := range n.m.cluster.controlPlanes {
		if m.live() && m.node.apiServer.Ready() {
			return m.node.apiServerAddress(m.node.network, m.node.config), true
		}
	}
	return server, false
}

package talos

import (
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
)

// configuredExtensions have a service of their name, which waits for an ExtensionServiceConfig.
var configuredExtensions = []string{"cloudflared", "lldpd", "nebula", "netbird", "nut-client", "tailscale", "zerotier"}

// extensionServices returns the services of the image's extensions that can wait for ever, and the boot with them.
func (n *node) extensionServices(cfg config.Provider) services {
	found := services{}
	add := func(name, awaited string, present bool) {
		found["ext-"+name] = service{state: serviceWaiting, event: "Waiting for " + awaited}
		if present {
			found["ext-"+name] = service{state: serviceRunning, unchecked: true}
		}
	}
	for name := range extensionsOf(n.image) {
		switch {
		case slices.Contains(configuredExtensions, name):
			add(name, "extension service config", slices.ContainsFunc(cfg.ExtensionServiceConfigs(), func(c documents.ExtensionServiceConfig) bool { return c.Name() == name }))
		case name == "qemu-guest-agent":
			add(name, `file "/dev/virtio-ports/org.qemu.guest_agent.0" to exist`, n.image.Platform == "nocloud" || n.image.Platform == "openstack")
		case strings.HasPrefix(name, "nvidia-container-toolkit"):
			add("nvidia-persistenced", `file "/sys/bus/pci/drivers/nvidia" to exist`,
				slices.ContainsFunc(cfg.Machine().Kernel().Modules(), func(m documents.KernelModule) bool { return strings.HasPrefix(m.Name(), "nvidia") }))
		}
	}
	return found
}

package talos

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/config"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (n *node) pullInstaller(cfg config.Provider, ref string) (guest.Image, error) {
	if err := reachRegistry(cfg, ref); err != nil {
		return guest.Image{}, err
	}
	if n.w.opts.Installer == nil {
		return guest.Image{}, errors.New("no registry has it")
	}
	return n.w.opts.Installer(ref)
}

// reachRegistry fails for an image from one of the lab's own addresses, which have no TLS, unless a mirror says so.
func reachRegistry(cfg config.Provider, ref string) error {
	host, _, _ := strings.Cut(ref, "/")
	if address, err := netip.ParseAddrPort(host); err != nil || !address.Addr().IsLoopback() {
		return nil
	}
	var mirror documents.RegistryMirrorConfig
	if cfg != nil {
		mirrors := cfg.RegistryMirrorConfigs()
		mirror = cmp.Or(mirrors[host], mirrors["*"])
	}
	if mirror != nil && slices.ContainsFunc(mirror.Endpoints(), func(e documents.RegistryEndpointConfig) bool {
		url := strings.TrimSuffix(e.Endpoint(), "/")
		return url == "http://"+host+"/v2" || url == "http://"+host && !e.OverridePath()
	}) {
		return nil
	}
	return fmt.Errorf("failed to pull image %q: http: server gave HTTP response to HTTPS client", ref)
}

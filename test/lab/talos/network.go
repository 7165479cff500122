package talos

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	sideronet "github.com/siderolabs/net"
	networkpb "github.com/siderolabs/talos/pkg/machinery/api/resource/definitions/network"
	"github.com/siderolabs/talos/pkg/machinery/cel/celenv"
	"github.com/siderolabs/talos/pkg/machinery/config"
	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
)

const linkDriver = "virtio_net"

type link struct {
	name, alias, bus string
	mac              net.HardwareAddr
	lease            netip.Prefix
	allows           func(netip.Addr) bool
	// configured turns the default DHCP off.
	configured, dhcp, down bool
	unplugged              bool
	addresses              []netip.Prefix
	vips                   []netip.Addr
}

// A network is what comes of a machine's cards, its platform and its config.
type network struct {
	links []*link
	// bindable holds the addresses that are in the lab's network, lowest first. The others lead nowhere.
	bindable []netip.Addr
	vips     []netip.Addr
	// public is the address that the platform says leads here, if any.
	public netip.Addr
	// address is for etcd and the API server. It is invalid if the machine cannot be reached.
	address, kubeletAddress    netip.Addr
	hostname, domain, nodename string
}

func (n *node) resolveNetwork(cfg config.Provider, platform platformData) network {
	result := network{links: []*link{}, public: platform.public}
	for i, nic := range n.hardware.NICs {
		l := &link{name: "eth" + strconv.Itoa(i), bus: cmp.Or(nic.Bus, fmt.Sprintf("0000:00:%02x.0", 18+i)), lease: nic.Lease, allows: nic.Allows}
		l.unplugged = nic.Unplugged
		if n.image.Platform == "metal" {
			l.name = cmp.Or(nic.Name, "ens"+strconv.Itoa(18+i))
		}
		l.mac, _ = net.ParseMAC(nic.MAC) // A card without an address matches no selector.
		for _, given := range platform.links {
			if strings.EqualFold(given.mac, nic.MAC) || (given.mac == "" && given.name == l.name) {
				l.configured, l.dhcp, l.addresses = true, given.dhcp, slices.Clone(given.addresses)
			}
		}
		result.links = append(result.links, l)
	}
	if cfg != nil {
		n.aliasLinks(cfg, result.links)
		for _, l := range result.links {
			l.configure(cfg)
		}
	}
	for _, l := range result.links {
		if l.lease.IsValid() && (l.dhcp || !l.configured) {
			l.addresses = append(l.addresses, l.lease)
		}
		if l.down {
			l.addresses, l.vips = nil, nil
		}
		for _, address := range l.addresses {
			if n.w.opts.Net.Contains(address.Addr()) && !l.unplugged {
				result.bindable = append(result.bindable, address.Addr())
			}
		}
		result.vips = append(result.vips, l.vips...)
	}
	n.claim(slices.Concat(result.bindable, result.vips))
	slices.SortFunc(result.bindable, netip.Addr.Compare)
	result.address, result.kubeletAddress = result.firstIn(nil), result.firstIn(nil)
	hostname := cmp.Or(platform.hostname, "talos-"+strings.ReplaceAll(result.address.String(), ".", "-"))
	if cfg != nil {
		result.kubeletAddress = result.firstIn(cfg.Machine().Kubelet().NodeIP().ValidSubnets())
		if isControlPlane(cfg) {
			result.address = result.firstIn(cfg.Cluster().Etcd().AdvertisedSubnets())
		}
		if !result.kubeletAddress.IsValid() {
			result.address = netip.Addr{}
		}
		if named := cfg.NetworkHostnameConfig(); named.Hostname() != "" {
			hostname = named.Hostname()
		} else if named.AutoHostname() == nethelpers.AutoHostnameKindStable && platform.hostname == "" {
			sum := sha256.Sum256([]byte(n.hardware.UUID))
			digits := new(big.Int).SetBytes(sum[:]).Text(36)
			hostname = "talos-" + digits[1:4] + "-" + digits[4:7]
		}
	}
	result.hostname, result.domain, _ = strings.Cut(hostname, ".")
	if result.nodename = strings.ToLower(result.hostname); cfg != nil && cfg.Machine().Kubelet().RegisterWithFQDN() {
		result.nodename = strings.ToLower(hostname)
	}
	return result
}

func (n *node) aliasLinks(cfg config.Provider, links []*link) {
	for _, alias := range cfg.NetworkLinkAliasConfigs() {
		matching := slices.DeleteFunc(slices.Clone(links), func(l *link) bool {
			status := &networkpb.LinkStatusSpec{HardwareAddr: l.mac, PermanentAddr: l.mac, Driver: linkDriver, BusPath: l.bus, Type: 1, LinkState: !l.unplugged}
			matches, err := alias.LinkSelector().EvalBool(celenv.LinkLocator(), map[string]any{"link": status})
			return err != nil || !matches || l.alias != ""
		})
		switch {
		case alias.IsPatternAlias():
			for i, l := range matching {
				l.alias = strings.Replace(alias.Name(), "%d", strconv.Itoa(i), 1)
			}
		case len(matching) == 1:
			matching[0].alias = alias.Name()
		default:
			n.m.logf("the alias %s matches %d links, and is skipped", alias.Name(), len(matching))
		}
	}
}

func (l *link) configure(cfg config.Provider) {
	named := func(name string) bool { return name != "" && (name == l.name || name == l.alias) }
	l.configured = l.configured || !cfg.RunDefaultDHCPOperators()
	for _, document := range cfg.NetworkCommonLinkConfigs() {
		if named(document.Name()) {
			l.down = !document.Up().ValueOr(true)
			for _, address := range document.Addresses() {
				l.addresses = append(l.addresses, address.Address())
			}
		}
	}
	for _, document := range cfg.NetworkDHCPv4Configs() {
		l.dhcp = l.dhcp || named(document.Name())
	}
	for _, document := range cfg.NetworkVirtualIPConfigs() {
		if named(document.Link()) {
			l.vips = append(l.vips, document.VIP())
		}
	}
	for _, device := range cfg.Machine().Network().Devices() {
		if !named(device.Interface()) && !l.selectedBy(device.Selector()) {
			continue
		}
		if l.configured = true; device.Ignore() {
			continue
		}
		l.dhcp = l.dhcp || device.DHCP()
		for _, text := range device.Addresses() {
			if address, err := parseAddress(text, ""); err == nil {
				l.addresses = append(l.addresses, address)
			}
		}
		if device.VIPConfig() != nil {
			if vip, err := netip.ParseAddr(device.VIPConfig().IP()); err == nil {
				l.vips = append(l.vips, vip)
			}
		}
	}
}

func (l *link) selectedBy(selector documents.NetworkDeviceSelector) bool {
	if selector == nil {
		return false
	}
	matches := func(pattern, value string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), value)
		return pattern == "" || matched
	}
	return (selector.Physical() == nil || *selector.Physical()) &&
		matches(selector.HardwareAddress(), l.mac.String()) && matches(selector.PermanentAddress(), l.mac.String()) &&
		matches(selector.KernelDriver(), linkDriver) && matches(selector.Bus(), l.bus) && matches(selector.PCIID(), "1af4:1000")
}

func (l *link) linkLocal() netip.Prefix {
	var mac [6]byte
	copy(mac[:], l.mac)
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}), 64)
}

// parseAddress reads an address with a prefix length, with a mask, or with neither.
func parseAddress(text, mask string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return netip.ParsePrefix(text)
	}
	address, err := netip.ParseAddr(text)
	bits := address.BitLen()
	if mask != "" {
		bits, _ = net.IPMask(net.ParseIP(mask).To4()).Size()
	}
	return netip.PrefixFrom(address, bits), err
}

// firstIn returns the lowest address that the subnets select; no subnets select all.
func (n network) firstIn(subnets []string) netip.Addr {
	if !slices.ContainsFunc(subnets, func(subnet string) bool { return !strings.HasPrefix(subnet, "!") }) {
		subnets = append([]string{"0.0.0.0/0"}, subnets...)
	}
	if addresses, err := sideronet.FilterIPs(n.bindable, subnets); err == nil && len(addresses) > 0 {
		return addresses[0]
	}
	return netip.Addr{}
}

// names is what the machine's certificates are good for.
func (n network) names() []string {
	names := []string{n.hostname}
	for _, address := range slices.Concat(n.bindable, n.vips) {
		names = append(names, address.String())
	}
	if n.public.IsValid() {
		names = append(names, n.public.String())
	}
	return names
}

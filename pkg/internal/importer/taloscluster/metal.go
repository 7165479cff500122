package taloscluster

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

type machine struct {
	Name        string         `yaml:"name"`
	Address     string         `yaml:"address,omitempty"`
	InstallDisk string         `yaml:"install_disk,omitempty"`
	Interfaces  []convert.Link `yaml:"interfaces,omitempty"`
	Nameservers []string       `yaml:"nameservers,omitempty"`
}

func (im *importer) metal() {
	for name, group := range im.top.get("metal").entries() {
		dropJoining(group)
		// Extensions belong to a pool, so servers with others than their group's get one of their own.
		pools := map[string][]string{}
		for hostname, server := range group.get("servers").entries() {
			role := server.get("role").or(group.get("role"))
			switch role.text() {
			case "worker":
			case "controlplane":
				server.first().Ignore()
				server.first().Note("dropped: a control plane cannot be partly VMs and partly listed machines; remove this one with taloscluster before you adopt")
				continue
			default:
				role.first().Fail("expected worker or controlplane")
				continue
			}
			dropJoining(server)
			extensions := server.get("extensions").or(group.get("extensions")).texts()
			set := strings.Join(slices.Sorted(slices.Values(extensions)), " ")
			if pools[set] == nil {
				pool := name
				if len(pools) > 0 {
					pool += "-" + hostname
				}
				for pool == "controlplane" || im.Has("workers", pool) {
					pool += "-metal"
				}
				if pool != name {
					server.first().Note("its pool is %s, because the group's name is taken, by VMs or by servers with other extensions", pool)
				}
				pools[set] = []string{"workers", pool}
				im.Set(extensions, under(pools[set], "extensions")...)
				im.ownLabels("worker", name, pools[set])
			}
			im.Append(im.machine(hostname, server, group), under(pools[set], "machines")...)
		}
	}
}

func dropJoining(s setting) {
	s.dropKeys("no BMC is driven; boot a new machine into maintenance mode, and apply joins it", "redfish", "bmc", "auto_join", "boot_timeout")
}

func (im *importer) machine(hostname string, server, group setting) machine {
	m := machine{Name: hostname, InstallDisk: server.get("disk").or(group.get("disk")).text()}
	network := server.get("network").or(group.get("network"))
	cidr, gateway := cmp.Or(prefix(network.get("cidr")), im.cidr), network.get("gateway").text()
	if cidr == im.cidr {
		gateway = cmp.Or(gateway, im.gateway)
	}
	network.get("vlan").drop("if its switch port is tagged, move the address to an item of the interface's vlans")
	network.get("mtu").drop("the link gets network.mtu, unless you set the interface's mtu")

	own, shared := server.get("interfaces"), group.get("interfaces")
	for name := range slices.Concat(shared, own).entries() {
		field := func(key string) setting { return own.get(name, key).or(shared.get(name, key)) }
		role := field("role").only()
		var roles []string
		if role.IsList() {
			roles = role.Texts()
		} else {
			roles = []string{role.Text()}
		}
		for _, key := range []string{"link_name", "vlan"} {
			field(key).drop("the external link is not configured; keep it with the machine's config_patches")
		}
		if !slices.Equal(roles, []string{"cluster"}) {
			role.Note("dropped: only the role cluster is carried over; keep other links with the machine's config_patches")
		}
		if !slices.Contains(roles, "cluster") {
			field("ip").drop("this is not the cluster link")
			field("dns").drop("this is not the cluster link")
			continue
		}
		ip := field("ip")
		address, err := netip.ParsePrefix(ip.text())
		if bare, bareErr := netip.ParseAddr(ip.text()); bareErr == nil {
			address, err = netip.PrefixFrom(bare, cidr.Bits()), nil
		}
		if err != nil {
			ip.first().Fail("expected the address of %s, such as 192.0.2.21", hostname)
		}
		main := convert.Link{Interface: name, Addresses: []string{address.String()}}
		if gateway != "" {
			main.Routes = []convert.Route{{Network: "0.0.0.0/0", Gateway: gateway}}
		}
		m.Address, m.Interfaces = address.Addr().String(), append(m.Interfaces, main)
		// A static link has no DHCP to name the servers.
		m.Nameservers = field("dns").or(im.top.get("network", "dns")).texts()
	}
	if len(m.Interfaces) != 1 {
		server.first().Fail("expected one interface with the role cluster")
	}
	return m
}

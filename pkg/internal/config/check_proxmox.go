package config

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// proxmoxName covers hosts, storages and bridges. They go into URLs and comma-separated option
// strings, where any other character would change the meaning.
var proxmoxName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

var proxmoxTag = regexp.MustCompile(`^\w[\w+.-]*$`)

// A VM has the slots hostpci0 to hostpci15, and net0 to net31.
const (
	mostPCIDevices = 16
	mostNetworks   = 31
)

var proxmoxRules = Provider{
	Name:        "proxmox",
	Credentials: []string{"token_id", "token_secret"},
	SectionNeeds: []Need{
		{Key: "url", What: "such as https://pve1.example:8006"},
		{Key: "storage", What: "for disks, such as local-lvm"},
		{Key: "iso_storage", What: "such as local"},
		{Key: "network.bridge", What: "such as vmbr0", Unless: "network"},
	},
	PoolNeeds: []Need{
		{Key: "cores", What: "such as 4"},
		{Key: "memory", What: "GiB, such as 8"},
		{Key: "disk", What: "GiB, such as 40"},
	},

	title:          "Proxmox",
	example:        "{url: https://pve1.example:8006, storage: local-lvm, iso_storage: local, network: {bridge: vmbr0}}",
	examplePool:    "{count: 3, cores: 4, memory: 8, disk: 40}",
	networkKeys:    []string{"vlan"},
	poolKeys:       []string{"cores", "memory", "node", "pci_devices", "addresses"},
	nicKeys:        []string{"bridge", "vnet", "vlan"},
	managedNetwork: []string{"proxmox", "network", "sdn"},
	switches:       []reflect.Type{reflect.TypeFor[*api.SDN]()},
	caFile:         func(c *api.Cluster) string { return cmp.Or(c.Proxmox, &api.Proxmox{}).CAFile },
	checkTag:       checkProxmoxTag,
	check:          checkOnProxmox,
}

func checkOnProxmox(r *report, c *api.Cluster, pools []placedPool, top *place) {
	at := top.at("proxmox")
	checkProxmox(r, c.Proxmox, at)
	checkProxmoxPools(r, c.Proxmox, pools, at)
	if sdn := at.at("network", "sdn"); sdn.usable() {
		checkSDN(r, c, sdn, top)
		checkSDNAddresses(r, c, pools, top)
	}
}

func checkProxmox(r *report, p *api.Proxmox, proxmox *place) {
	const exampleURL = "https://pve1.example:8006"
	if at := proxmox.at("url"); r.require(at, exampleURL) {
		if u := checkURL(r, p.URL, at, exampleURL, "https"); u != nil {
			u.Path = strings.TrimSuffix(u.Path, "/api2/json")
			p.URL = u.String()
		}
	}
	if p.Insecure && p.CAFile != "" {
		r.warn(proxmox.at("insecure"), "the certificate is not checked, so ca_file has no effect; remove insecure")
	}
	checkHosts(r, p.Nodes, proxmox.at("nodes"))

	r.require(proxmox.at("storage"), "local-lvm")
	checkProxmoxName(r, p.Storage, proxmox.at("storage"))
	r.require(proxmox.at("iso_storage"), "local")
	checkProxmoxName(r, p.ISOStorage, proxmox.at("iso_storage"))
	checkProxmoxName(r, p.CIDataStorage, proxmox.at("cidata_storage"))
	if p.CIDataStorage == "" {
		p.CIDataStorage = p.ISOStorage
	}

	if network := proxmox.at("network"); r.require(network, "{bridge: vmbr0}") {
		exactlyOne(r, network, "bridge", "vnet", "sdn")
		checkProxmoxName(r, p.Network.Bridge, network.at("bridge"))
		checkProxmoxName(r, p.Network.VNet, network.at("vnet"))
	}
}

// exactlyOne records an error unless the file says in one way what a NIC is plugged into.
func exactlyOne(r *report, nic *place, keys ...string) {
	var given []*place
	for _, key := range keys {
		if at := nic.at(key); at.attempted() {
			given = append(given, at)
		}
	}
	if len(given) == 0 {
		r.fail(nic, "it needs one of %s; add one, as in `bridge: vmbr0`", strings.Join(keys, ", "))
	} else if len(given) > 1 {
		r.fail(given[1], "%s is set too; keep one of the two", given[0].name)
	}
}

func checkHosts(r *report, hosts []string, list *place) {
	listed := map[string]bool{}
	for i, host := range hosts {
		checkProxmoxName(r, host, list.item(i))
		if listed[host] {
			r.fail(list.item(i), "%s is listed twice; remove one", quote(host))
		}
		listed[host] = true
	}
}

// checkProxmoxPools checks the pool keys whose meaning comes from Proxmox.
func checkProxmoxPools(r *report, p *api.Proxmox, pools []placedPool, proxmox *place) {
	for _, pool := range pools {
		if at := pool.at("cores"); r.require(at, "4") && pool.Cores < 1 {
			r.fail(at, "a machine cannot have %d cores; use 1 or more", pool.Cores)
		}
		if at := pool.at("memory"); r.require(at, "8") && pool.Memory < 1 {
			r.fail(at, "a machine needs memory; use 1 GiB or more")
		}
		r.require(pool.at("disk"), "40")

		r.atMost(pool.at("pci_devices"), len(pool.PCIDevices), mostPCIDevices)
		for i, mapping := range pool.PCIDevices {
			checkProxmoxName(r, mapping, pool.at("pci_devices").item(i))
		}
		r.atMost(pool.at("networks"), len(pool.Networks), mostNetworks)
		for i, nic := range pool.Networks {
			at := pool.at("networks").item(i)
			exactlyOne(r, at, "bridge", "vnet")
			checkProxmoxName(r, nic.Bridge, at.at("bridge"))
			checkProxmoxName(r, nic.VNet, at.at("vnet"))
		}
		checkVolumeTypes(r, pool, checkProxmoxName)

		at := pool.at("node")
		checkProxmoxName(r, pool.Node, at)
		if at.usable() && len(p.Nodes) > 0 && !slices.Contains(p.Nodes, pool.Node) {
			r.fail(at, "%s is not in proxmox.nodes; add it on line %d, or choose a host from there", quote(pool.Node), proxmox.at("nodes").position.line)
		}
	}
}

func checkProxmoxName(r *report, name string, at *place) {
	if at.usable() && !proxmoxName.MatchString(name) {
		r.fail(at, "%s is not a name in Proxmox; use letters, digits, dots, hyphens and underscores", quote(name))
	}
}

// checkProxmoxTag checks that it can be the VM tag key.value.
func checkProxmoxTag(r *report, key, value string, at *place) {
	const remedy = "use letters, digits and _, and after the key's first character also - + ."
	switch {
	case strings.HasPrefix(strings.ToLower(key), "pools"):
		r.fail(at, "tags that start with pools are set by the plugin; use another key")
	case !proxmoxTag.MatchString(key):
		r.fail(at, "%s cannot start a tag in Proxmox; %s", quote(key), remedy)
	case !proxmoxTag.MatchString(key + value):
		r.fail(at, "%s cannot be part of a tag in Proxmox; %s", quote(value), remedy)
	}
}

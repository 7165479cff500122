package api

import (
	"cmp"
	"encoding/json"
	"net/netip"
)

// A Machine exists already, and waits in Talos's maintenance mode until it is listed in a pool.
type Machine struct {
	// Unique in the cluster.
	// Required.
	Name string `json:"name"`
	// Where the machine answers in Talos's maintenance mode. Unique too, and not the VIP.
	// Required.
	Address netip.Addr `json:"address"`
	// The Node's name: at most 63 lowercase letters, digits and inner hyphens.
	// Default: its `name`.
	Hostname string `json:"hostname,omitempty"`
	// The disk that Talos **erases** and installs to, as a path under `/dev` or as a [selector](metal.md#the-install-disk): a mapping of `serial`, `wwid`, `model`, `bus_path`, `size` and `type`.
	// Required.
	//
	// It is empty if InstallDiskSelector is set.
	InstallDisk         string        `json:"install_disk,omitempty"`
	InstallDiskSelector *DiskSelector `json:"-"`
	// Its network links. A control plane needs one if there is a `network.kubeapi_vip`.
	// Default: DHCP on every link.
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Its own name servers.
	// Default: those of `network.dns`.
	Nameservers []netip.Addr `json:"nameservers,omitempty"`
	// [Patches](configuration.md#patches), applied after the pool's.
	ConfigPatches []Patch `json:"config_patches,omitempty"`
	// Its own size for Talos's EPHEMERAL volume.
	// Default: the pool's.
	SystemDiskSize GiB `json:"system_disk_size,omitempty"`
	// Its own [partitions of the boot disk](configuration.md#volumes).
	// Default: the pool's.
	UserDisks []UserDisk `json:"user_disks,omitempty"`
}

// NodeName returns the name of the machine's Node.
func (m *Machine) NodeName() string { return cmp.Or(m.Hostname, m.Name) }

// machineKeys is a Machine without its methods.
type machineKeys Machine

// MarshalJSON writes a selector under install_disk, as the file does.
func (m Machine) MarshalJSON() ([]byte, error) {
	if m.InstallDiskSelector == nil {
		return json.Marshal(machineKeys(m))
	}
	return json.Marshal(struct {
		machineKeys
		InstallDisk *DiskSelector `json:"install_disk"`
	}{machineKeys(m), m.InstallDiskSelector})
}

// UnmarshalJSON reads both forms of install_disk.
func (m *Machine) UnmarshalJSON(text []byte) error {
	read := struct {
		*machineKeys
		InstallDisk json.RawMessage `json:"install_disk"`
	}{machineKeys: (*machineKeys)(m)}
	if err := json.Unmarshal(text, &read); err != nil || len(read.InstallDisk) == 0 {
		return err
	}
	if read.InstallDisk[0] == '{' {
		return json.Unmarshal(read.InstallDisk, &m.InstallDiskSelector)
	}
	return json.Unmarshal(read.InstallDisk, &m.InstallDisk)
}

// A DiskSelector chooses the one disk that has all of these properties.
type DiskSelector struct {
	// Its serial number. A `*` stands for any text.
	Serial string `json:"serial,omitempty"`
	// Its World Wide Identifier. A `*` stands for any text.
	WWID string `json:"wwid,omitempty"`
	// Its model. A `*` stands for any text.
	Model string `json:"model,omitempty"`
	// Where it is plugged in. A `*` stands for any text.
	BusPath string `json:"bus_path,omitempty"`
	// A comparison with a unit, such as `"<= 500GB"`.
	Size string `json:"size,omitempty"`
	// One of `ssd`, `hdd`, `nvme` and `sd`.
	Type string `json:"type,omitempty"`
}

// An Interface is one of a Machine's network links.
type Interface struct {
	// The link's name.
	// Required.
	Name string `json:"interface"`
	// Ask DHCP for an address.
	// Default: `false`.
	DHCP bool `json:"dhcp,omitempty"`
	// Static addresses, such as `192.0.2.22/24`.
	// Required without `dhcp`.
	Addresses []LinkAddress `json:"addresses,omitempty"`
	// Static routes. Of several to one network, that of the [main link](metal.md) ranks first, and then the earlier one. All rank above DHCP's.
	Routes []Route `json:"routes,omitempty"`
}

// A LinkAddress is an address with the length of its network, such as 192.0.2.10/24.
type LinkAddress struct{ netip.Prefix }

// A Route leads to a network. The default route's is 0.0.0.0/0.
type Route struct {
	// Where it leads; `0.0.0.0/0` for the default route.
	// Required.
	Network netip.Prefix `json:"network"`
	// The next hop.
	// Required.
	Gateway netip.Addr `json:"gateway"`
}

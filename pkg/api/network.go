package api

import "net/netip"

// An AddressRange is written a-b, and includes both ends.
type AddressRange struct{ First, Last netip.Addr }

// IsValid reports whether the range is set.
func (r AddressRange) IsValid() bool { return r.First.IsValid() }

// Nth returns the address of the node with that number, from 1, and whether the range is long enough.
func (r AddressRange) Nth(number int) (netip.Addr, bool) {
	address := r.First
	for range number - 1 {
		address = address.Next()
	}
	return address, address.IsValid() && !r.Last.Less(address)
}

// MarshalText writes the range as the file spells it.
func (r AddressRange) MarshalText() ([]byte, error) {
	return []byte(r.First.String() + "-" + r.Last.String()), nil
}

// A PoolNetwork is a further NIC.
type PoolNetwork struct {
	// OpenStack: an existing network.
	// Required on OpenStack.
	Network string `json:"network,omitempty"`
	// Proxmox: the bridge that the NIC plugs into.
	// Required on Proxmox, or `vnet`.
	Bridge string `json:"bridge,omitempty"`
	// Proxmox: an existing VNet, in place of `bridge`.
	VNet string `json:"vnet,omitempty"`
	// Proxmox: 1 to 4094.
	// Default: untagged.
	VLAN int `json:"vlan,omitempty"`
	// 1280 to 65520.
	MTU int `json:"mtu,omitempty"`
	// The NIC's network.
	// Required with `addresses`.
	CIDR netip.Prefix `json:"cidr,omitzero"`
	// A range in `cidr`, as for the pool's `addresses`. Give both or neither.
	// Default: DHCP.
	Addresses AddressRange `json:"addresses,omitzero"`
}

// A SecurityRule admits hosts to a port of every machine.
type SecurityRule struct {
	// Only the rules `kubernetes` (6443), `talos` (50000), `http` and `https` may leave it out. These four may also be written as their
	// `hosts` alone.
	// Default: by the rule's name.
	Port int `json:"port"`
	// `tcp` or `udp`.
	// Default: `tcp`.
	Protocol string `json:"protocol"`
	// IPv4 networks or addresses, each under a label of your choice.
	// Default: nobody.
	//
	// A bare address is a /32.
	Hosts map[string]netip.Prefix `json:"hosts"`
}

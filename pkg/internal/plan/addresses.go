package plan

import (
	"cmp"
	"encoding/binary"
	"net/netip"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// The layout of a managed network, as offsets from its first address. No node has number 0, so a block holds 49.
const (
	controlPlaneBase = 10
	firstWorkerBase  = 60
	blockSize        = 50
)

func numeric(a netip.Addr) int { return int(binary.BigEndian.Uint32(a.AsSlice())) }

func after(a netip.Addr, n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(numeric(a)+n))))
}

// assignAddresses gives every member of a pool without DHCP the address that follows from its number.
func assignAddresses(in *Input, membership Membership) {
	if in.AddressBlocks {
		pinBlocks(in, membership[1:])
	}
	for _, r := range membership {
		for i, node := range r.Members {
			if node.Listed != nil {
				continue
			}
			if in.AddressBlocks {
				r.Members[i].Address = after(in.Cluster.Network.CIDR.Addr(), r.base()+node.Number)
			} else if r.Pool.Addresses.IsValid() {
				r.Members[i].Address = after(r.Pool.Addresses.First, node.Number-1)
			}
		}
	}
}

func (r PoolMembership) base() int {
	if r.Pool.IsControlPlane() {
		return controlPlaneBase
	}
	return firstWorkerBase + blockSize*r.Block
}

// pinBlocks believes the machines first, then the snapshot, and gives the other pools the lowest free blocks in file order.
func pinBlocks(in *Input, pools Membership) {
	blocks, taken := map[string]int{}, map[int]bool{}
	pin := func(pool string, block int) {
		if _, pinned := blocks[pool]; !pinned && !taken[block] {
			blocks[pool], taken[block] = block, true
		}
	}
	cidr := in.Cluster.Network.CIDR
	for _, m := range in.Observed.Machines {
		if m.Mark.Pool == api.ControlPlanePool || !cidr.Contains(m.Mark.Address) {
			continue
		}
		if base := numeric(m.Mark.Address) - numeric(cidr.Addr()) - m.Mark.Number - firstWorkerBase; base >= 0 && base%blockSize == 0 {
			pin(m.Mark.Pool, base/blockSize)
		}
	}
	for _, r := range pools {
		if block, recorded := in.Snapshot.Blocks[r.Pool.Name]; recorded && block >= 0 && !r.Dropped {
			pin(r.Pool.Name, block)
		}
	}
	free := 0
	for i, r := range pools {
		for taken[free] {
			free++
		}
		if !r.Dropped {
			pin(r.Pool.Name, free)
		}
		pools[i].Block = blocks[r.Pool.Name]
	}
}

func checkAddresses(b *builder) {
	holders := map[netip.Addr]string{}
	for _, m := range b.Observed.Machines {
		holders[cmp.Or(m.Mark.Address, m.Address)] = m.Name
	}
	network := b.Cluster.Network
	for _, r := range b.membership {
		if r.Dropped || r.Pool.IsListed() || !b.covered[r.Pool.Name] {
			continue
		}
		if vip := network.KubeAPIVIP; b.AddressBlocks && vip.IsValid() {
			if offset := numeric(vip) - numeric(network.CIDR.Addr()) - r.base(); offset > 0 && offset < blockSize {
				b.refuse("network.kubeapi_vip %s lies in the address block of pool %s; choose one of the network's addresses 2 to 9", vip, r.Pool.Name)
			}
		}
		for _, node := range r.Members {
			switch m, holder := node.Kept(), holders[node.Address]; {
			case node.ForQuorum:
			case m != nil && m.Mark.Address != node.Address && b.mayChange(node, api.Replace):
				b.refuse("%s would be renumbered from %s to %s; undo that, or rebuild it with kubectl pools replace %s",
					node.Name, addressText(m.Mark.Address), addressText(node.Address), r.Pool.Name)
			case m != nil, !node.Address.IsValid():
			case !fits(b, node):
				refuseMisfit(b, node)
			case holder != "" && holder != node.Name:
				b.refuse("%s needs the address %s, which %s has; choose addresses that no machine has", node.Name, node.Address, holder)
			}
		}
	}
}

func addressText(a netip.Addr) string {
	if !a.IsValid() {
		return "DHCP"
	}
	return a.String()
}

func fits(b *builder, node DesiredNode) bool {
	if b.AddressBlocks {
		// The last address is the broadcast one.
		return node.Number < blockSize && b.Cluster.Network.CIDR.Contains(node.Address.Next())
	}
	return node.Address.Compare(node.Pool.Addresses.Last) <= 0
}

func refuseMisfit(b *builder, node DesiredNode) {
	room, remedy := "its addresses", "widen the range"
	if b.AddressBlocks {
		room, remedy = "its block of network.cidr", "lower the count, or use a new pool or a larger network"
	}
	if node.Surge {
		b.refuse("pool %s has no address left in %s for a temporary node; set rolling_update to max_surge 0 and max_unavailable 1", node.Pool.Name, room)
	} else {
		b.refuse("pool %s has more nodes than fit %s; %s", node.Pool.Name, room, remedy)
	}
}

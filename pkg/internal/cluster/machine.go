// Package cluster holds the nouns that the other packages share. It imports none of them.
package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// An Owner identifies one cluster among all that share an infrastructure.
type Owner struct {
	Cluster string
	// Identity is 16 hex digits of a hash of the secrets bundle's cluster.id.
	Identity string
}

// A Mark is written on a machine by the call that creates it, and never changed.
type Mark struct {
	Owner
	Pool string
	// Number is 0 for a machine that its pool lists.
	Number int
	// Contract is the Talos version, such as "v1.12", whose defaults the machine's config is made with.
	Contract string
	// NameLimit is the length that the machine's name was cut to, or 0.
	NameLimit int
	// Address is the machine's static address, or invalid with DHCP.
	Address netip.Addr
}

// Power is what the provider knows of a machine's power state.
type Power string

// The zero Power is unknown, so that a forgotten case never reads as "off".
const (
	PowerUnknown Power = ""
	Running      Power = "running"
	Stopped      Power = "stopped"
)

// A Ref names one machine for good.
type Ref struct {
	Name string
	// UUID is the SMBIOS UUID in lower case: the machine's identity, which its Node reports too. A provider that
	// cannot know it leaves it empty, and never reuses a ProviderID. The machine is then asked.
	UUID string
	// ProviderID is where the provider keeps the machine. It may be reused once the machine is gone.
	ProviderID string
}

// NodeProviderID returns the provider id that the machine's Node gets: the provider's own if that is a URL.
func (r Ref) NodeProviderID() string {
	if strings.Contains(r.ProviderID, "://") {
		return r.ProviderID
	}
	return "kubectl-pools:///" + r.UUID
}

// Size is a machine's resources.
type Size struct {
	// Flavor is the provider's name for the size, if it has one.
	Flavor string
	Cores  int
	Memory api.GiB
	Disk   api.GiB
	// GPUs and Arch are known only of the inventory's Flavors. Arch is spelt as in Kubernetes, and empty stands for amd64.
	GPUs int
	Arch string
}

// SizeOf returns the size that a pool states.
func SizeOf(pool *api.Pool) Size {
	return Size{Flavor: cmp.Or(pool.Flavor, pool.InstanceType), Cores: pool.Cores, Memory: pool.Memory, Disk: pool.Disk}
}

// A Machine is a marked machine as its provider reports it.
type Machine struct {
	Ref
	Mark Mark
	Host string
	// Maintenance means that cluster.yaml has Host in maintenance.
	Maintenance bool
	// MovedFrom is the host that it goes back to after that one's maintenance, or empty.
	MovedFrom string
	// Zone is the value of topology.kubernetes.io/zone, or empty.
	Zone  string
	Power Power
	// Problem says why Power is unknown, such as "host pve2 is offline". Only Name, ProviderID, Mark
	// and Host are then sure to be set.
	Problem string
	// Address is invalid while the provider knows none. It is never the API's virtual address.
	Address netip.Addr
	// Public leads to Address from outside the cluster's network, as a floating IP does. Most machines have none.
	Public netip.Addr
	// Size is what the machine runs with now, without changes that wait for a restart.
	Size Size
	// DataDisks names the disks that the provider's Delete would destroy, such as "osd0 (50 GiB)". The boot disk
	// and etcd's are not among them. While Power is unknown, a name may lack the size.
	DataDisks []string
	// EtcdDisk is the device of its etcd_volume, where that differs from one machine to the next.
	EtcdDisk string
	// Balanced means that the provider has put it behind a load balancer, or is to once it serves.
	Balanced bool
	// Unfinished holds from creation until the provider is told that the node has joined.
	Unfinished bool
	// KeysAtProvider means that its user data may hold a config with the cluster's keys.
	KeysAtProvider bool
}

// SitsOut reports whether the machine is down for its host's maintenance.
func (m *Machine) SitsOut() bool { return m != nil && m.Maintenance && m.Power != Running }

// DiskName is the form of Machine.DataDisks. A size of 0 is unknown.
func DiskName(name string, size api.GiB) string {
	if size == 0 {
		return name
	}
	return fmt.Sprintf("%s (%d GiB)", name, size)
}

// An Inventory is all that one provider holds of a cluster.
type Inventory struct {
	// Machines carry the cluster's identity, whatever cluster name is in their mark.
	Machines []Machine
	// NameConflicts carry the cluster's name with another identity.
	NameConflicts []Machine
	// Foreign holds the names of all machines that are not in Machines.
	Foreign []string
	// Flavors has the sizes that the pools name, by their spelling in cluster.yaml. Only a pool with autoscaling needs one.
	Flavors map[string]Size
	// Zones has, by pool, the zone of its new machines, where that is certain.
	Zones map[string]string
	// Hosts names those that can be evacuated.
	Hosts []string
	// Unheard names the listed machines that do not answer, as none does while it is installed or reset.
	Unheard []string
	// PublicAPI leads to the Kubernetes API from outside the cluster's network, or is invalid.
	PublicAPI netip.Addr
	// Leftovers describe things of ours that no machine needs, which Prune would delete.
	Leftovers []string
	// Drift describes what the existing machines share, such as their network, that Prepare would change.
	Drift []string
	// Detail is the provider's own, for its Resolve. It is nil when the inventory comes from a snapshot.
	Detail any
}

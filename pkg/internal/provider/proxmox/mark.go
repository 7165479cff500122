package proxmox

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// The mark is a set of tags "pools.<key>.<value>". Tags are the one part of a VM's config that the cluster
// lists, even while its host is offline. The format is permanent: VMs outlive releases.
const (
	tagPrefix  = "pools."
	markFormat = "v1"
)

// A stamp is a mark, bound to the one VM that it was written on. Copies inherit tags, but a clone has
// another UUID and a backup restored beside the original has another id.
type stamp struct {
	cluster.Mark
	uuid string
	id   int64
}

func (s stamp) ref() cluster.Ref {
	return cluster.Ref{Name: s.Name(), UUID: s.uuid, ProviderID: strconv.FormatInt(s.id, 10)}
}

func (s stamp) tags() string {
	fields := []string{
		"cluster." + s.Cluster,
		"contract." + s.Contract,
		"identity." + s.Identity,
		"mark." + markFormat,
		"number." + strconv.Itoa(s.Number),
		"pool." + s.Pool,
		"uuid." + s.uuid,
		"vmid." + strconv.FormatInt(s.id, 10),
	}
	if s.NameLimit > 0 {
		fields = append(fields, "width."+strconv.Itoa(s.NameLimit))
	}
	if s.Address.IsValid() {
		// A tag cannot hold the colons of an IPv6 address.
		fields = append(fields, "address."+strings.ReplaceAll(s.Address.String(), ":", "-"))
	}
	return tagPrefix + strings.Join(fields, ";"+tagPrefix)
}

// description repeats the VM's first tags. Once it has booted, people are free to edit it.
func (s stamp) description(tags tagList) string {
	return fmt.Sprintf("Node %d of pool %s in the Talos cluster %s, managed by `kubectl pools`.\n\n"+
		"These tags mark the VM as the cluster's. Put them back if they get lost:\n\n`%s`",
		s.Number, s.Pool, s.Cluster, tags)
}

func tagsInNotes(description string) string {
	_, rest, _ := strings.Cut(description, "\n`")
	tags, _, _ := strings.Cut(rest, "`")
	return tags
}

// markFields returns the values of the mark's tags by key. A key with two values has none.
func markFields(tags string) map[string]string {
	fields := map[string]string{}
	for _, tag := range parseTags(strings.ToLower(tags)) {
		rest, ours := strings.CutPrefix(tag, tagPrefix)
		if !ours {
			continue
		}
		key, value, _ := strings.Cut(rest, ".")
		if earlier, repeated := fields[key]; repeated && earlier != value {
			value = ""
		}
		fields[key] = value
	}
	return fields
}

// parseStamp reports whether the tags hold a whole mark that was written for the VM with that id.
func parseStamp(tags string, id int64) (stamp, bool) {
	fields := markFields(tags)
	for _, key := range []string{"cluster", "contract", "identity", "pool", "uuid"} {
		if fields[key] == "" {
			return stamp{}, false
		}
	}
	number, err := strconv.Atoi(fields["number"])
	if err != nil || fields["mark"] != markFormat || fields["vmid"] != strconv.FormatInt(id, 10) {
		return stamp{}, false
	}
	width, _ := strconv.Atoi(fields["width"])
	address, _ := netip.ParseAddr(strings.ReplaceAll(fields["address"], "-", ":"))
	return stamp{uuid: fields["uuid"], id: id, Mark: cluster.Mark{
		Owner:     cluster.Owner{Cluster: fields["cluster"], Identity: fields["identity"]},
		Pool:      fields["pool"],
		Number:    number,
		Contract:  fields["contract"],
		NameLimit: width,
		Address:   address,
	}}, true
}

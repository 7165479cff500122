// Package tagset keeps the ownership mark and the cloud_tags in key-value pairs, such as EC2's tags and Nova's metadata.
package tagset

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Prefix starts every key of ours.
const Prefix = "pools."

// The keys of the mark. The format is permanent: machines outlive releases.
const (
	Cluster  = Prefix + "cluster"
	Identity = Prefix + "identity"
	Pool     = Prefix + "pool"
	Number   = Prefix + "number"

	contract  = Prefix + "contract"
	width     = Prefix + "width"
	address   = Prefix + "address"
	format    = Prefix + "mark"
	ourFormat = "v1"
)

const (
	// Unfinished is on a machine until its node has joined.
	Unfinished = Prefix + "unfinished"
	// Throwaway is on a machine whose user data has none of the cluster's keys.
	Throwaway = Prefix + "throwaway"
	// Managed lists the keys that came from cloud_tags, so that other people's are left alone.
	Managed = Prefix + "tags"
)

// A Set is the pairs that one thing has, or is to have.
type Set map[string]string

// Merge returns a new set, in which later values replace earlier ones.
func Merge(all ...Set) Set {
	merged := Set{}
	for _, s := range all {
		maps.Copy(merged, s)
	}
	return merged
}

// Items splits a value that is a list.
func (s Set) Items(key string) []string {
	return strings.FieldsFunc(s[key], func(r rune) bool { return r == ',' })
}

// OfMark returns the pairs that stand for a mark.
func OfMark(m cluster.Mark) Set {
	s := Set{format: ourFormat, Cluster: m.Cluster, Identity: m.Identity, Pool: m.Pool, Number: strconv.Itoa(m.Number), contract: m.Contract}
	if m.NameLimit > 0 {
		s[width] = strconv.Itoa(m.NameLimit)
	}
	if m.Address.IsValid() {
		s[address] = m.Address.String()
	}
	return s
}

// Mark reports whether the set holds a whole mark.
func (s Set) Mark() (cluster.Mark, bool) {
	number, err := strconv.Atoi(s[Number])
	if err != nil || number < 1 || s[format] != ourFormat || s[Cluster] == "" || s[Identity] == "" || s[Pool] == "" {
		return cluster.Mark{}, false
	}
	m := cluster.Mark{Owner: cluster.Owner{Cluster: s[Cluster], Identity: s[Identity]}, Pool: s[Pool], Number: number, Contract: s[contract]}
	m.NameLimit, _ = strconv.Atoi(s[width])
	m.Address, _ = netip.ParseAddr(s[address])
	return m, true
}

// IsOf reports whether the set holds a whole mark of that cluster.
func (s Set) IsOf(owner cluster.Owner) bool {
	mark, marked := s.Mark()
	return marked && mark.Identity == owner.Identity
}

// IsFor reports whether the set holds the mark of that place in that cluster.
func (s Set) IsFor(m cluster.Mark) bool {
	mark, marked := s.Mark()
	return marked && mark.Identity == m.Identity && mark.Pool == m.Pool && mark.Number == m.Number
}

// OfCloudTags returns the pairs that stand for the cluster's cloud_tags with a pool's laid over them.
func OfCloudTags(shared, pool Set) Set {
	s := Merge(shared, pool)
	if len(s) > 0 {
		s[Managed] = strings.Join(slices.Sorted(maps.Keys(s)), ",")
	}
	return s
}

// Retag returns what to set and what to remove to arrive at those cloud_tags. Remove first and in order:
// the list of keys must change last, so that a killed run forgets none.
func (s Set) Retag(want Set) (set Set, remove []string) {
	set = Set{}
	for key, value := range want {
		if have, present := s[key]; !present || have != value {
			set[key] = value
		}
	}
	for _, key := range append(s.Items(Managed), Managed) {
		_, present := s[key]
		if _, wanted := want[key]; present && !wanted && (key == Managed || !strings.HasPrefix(key, Prefix)) {
			remove = append(remove, key)
		}
	}
	return set, remove
}

// Retagged describes what Retag would change in any of the sets, or is empty.
func Retagged(want Set, all ...Set) string {
	var keys []string
	for _, s := range all {
		set, remove := s.Retag(want)
		keys = slices.AppendSeq(append(keys, remove...), maps.Keys(set))
	}
	if len(keys) == 0 {
		return ""
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == Managed })
	return strings.TrimSpace("cloud_tags " + strings.Join(keys, ", "))
}

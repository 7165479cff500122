package config

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// synonyms are other tools' words for our keys.
var synonyms = map[string]string{
	"labels": "tags", "node_labels": "tags", "patches": "config_patches", "replicas": "count", "quantity": "count",
	"cpu": "cores", "cpus": "cores", "ram": "memory", "disk_size": "disk", "host": "node",
	"vip": "kubeapi_vip", "nameservers": "dns", "subnet": "cidr", "pools": "workers", "cluster_name": "name",
	"auth_url": "url", "region_name": "region", "cacert": "ca_file", "external_network": "external_net", "flavor_id": "flavor",
	"zone": "availability_zone", "boot_volume_size": "disk", "different_failure_domain": "spread_zones", "server_group_policies": "server_group_policy",
	"root_volume": "volume", "security_groups": "security_group_ids", "kms_key_arn": "kms_key", "ip": "address",
}

func failUnknownKey(r *report, e yamledit.Entry, keys []structKey, parent *place) {
	if name, _, glued := strings.Cut(e.Name(), ":"); glued { // {count:3} is one key to YAML
		r.fail(parent.add(name, e.Key), "the key and its value run together; put a plain space after the colon")
		return
	}
	at := parent.add(e.Name(), e.Key)
	known := make([]string, len(keys))
	for i, key := range keys {
		known[i] = key.name
	}
	meant := synonyms[e.Name()]
	if !slices.Contains(known, meant) {
		meant = Nearest(e.Name(), known)
	}
	switch {
	case meant != "":
		r.fail(at, "unknown key; did you mean %q?", meant)
		if !parent.at(meant).present { // one mistake, so it is not also reported as missing
			parent.add(meant, e.Key).faulted = true
		}
	default:
		r.fail(at, "unknown key; check its indentation, or use one of: %s", strings.Join(known, ", "))
	}
}

// Nearest returns the known word that word is most likely a slip for, or "" if none is near.
func Nearest(word string, known []string) string {
	fold := func(s string) []rune { return []rune(strings.ReplaceAll(strings.ToLower(s), "-", "_")) }
	typed := fold(word)
	nearest, limit := "", max(1, len(typed)/3)
	for _, candidate := range known {
		meant := fold(candidate)
		if max(len(typed)-len(meant), len(meant)-len(typed)) > limit {
			continue
		}
		if distance := editDistance(typed, meant); distance <= limit && distance < len(typed) {
			nearest, limit = candidate, distance-1
		}
	}
	return nearest
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range b {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

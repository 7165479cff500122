package snapshot

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/secrets"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

// These start the key of a single node's digest.
const (
	machinePrefix  = "machines."
	overridePrefix = "overrides."
)

// imageKey stands for the keys that choose a pool's image. Only a pool with no machines needs it.
const imageKey = "image"

// These keys change no machine, or a plan from the snapshot sees them in its versions and config hashes. All others
// get a digest, so that a new key cannot be overlooked.
var (
	undigestedPoolKeys = []string{
		"count", "drain", "local_data", "protect", "paused", "rolling_update", "health",
		"talos_version", "kubernetes_version", "extensions", "kernel_args", "schematic", "overlay",
		"config_patches", "machines", "overrides", "node_prefix",
	}
	undigestedKeys = []string{
		"name", "git", "etcd_backup", "controlplane", "workers",
		"talos.version", "talos.extensions", "talos.config_patches", "kubernetes",
	}
)

func shortDigest(text []byte) string { return talos.Hash(text)[:8] }

// keysOf returns the JSON of each key of a struct.
func keysOf(section any) (keys map[string]json.RawMessage) {
	text, _ := json.Marshal(section) // the types of cluster.yaml always encode
	_ = json.Unmarshal(text, &keys)
	return keys
}

func digestsOf(values map[string]json.RawMessage, leftOut []string) map[string]string {
	digests := map[string]string{}
	for key, value := range values {
		if !slices.Contains(leftOut, key) {
			digests[key] = shortDigest(value)
		}
	}
	return digests
}

func sharedDigests(c *api.Cluster) map[string]string {
	values := keysOf(c)
	sections := []string{"talos", "network"}
	for _, p := range config.Providers() {
		sections = append(sections, p.Name)
	}
	for _, section := range sections {
		for key, value := range keysOf(values[section]) {
			values[section+"."+key] = value
		}
		delete(values, section)
	}
	if c.ControlPlane.External {
		values["controlplane.endpoints"] = keysOf(c.ControlPlane)["endpoints"]
	}
	return digestsOf(values, undigestedKeys)
}

func poolDigests(d load.Directory, pool *api.Pool) map[string]string {
	values := keysOf(pool)
	values[imageKey], _ = json.Marshal(d.Image(pool))
	if pool.Autoscaling != nil {
		// It gives the Nodes a provider id. Its range only changes the count.
		values["autoscaling"] = nil
	}
	if pool.Proxy != "" {
		// The proxy's address is a secret, and so in no config hash.
		sealed, _ := os.ReadFile(filepath.Join(d.Dir, secrets.CredentialsFile))
		values["proxy"] = append(values["proxy"], strings.Join(strings.Fields(string(sealed)), " ")...)
	}
	for _, m := range pool.Machines {
		m.ConfigPatches, m.Extensions, m.KernelArgs, m.Schematic, m.Overlay = nil, nil, nil, "", nil
		values[machinePrefix+m.NodeName()], _ = json.Marshal(m)
	}
	for node, override := range pool.Overrides {
		override.ConfigPatches = nil
		values[overridePrefix+node], _ = json.Marshal(override)
	}
	digests := digestsOf(values, undigestedPoolKeys)
	maps.Copy(digests, secretDigests(d.PatchSecrets(pool), "secret "))
	return digests
}

// secretDigests are of ciphertext, and so help nobody guess a value.
func secretDigests(ciphertexts map[string]string, prefix string) map[string]string {
	digests := map[string]string{}
	for name, text := range ciphertexts {
		digests[prefix+name] = shortDigest([]byte(text))
	}
	return digests
}

// clusterDigests returns what the snapshot keeps of the keys outside the pools.
func clusterDigests(d load.Directory, p *plan.Plan) map[string]string {
	upToDate := len(p.Input.Observed.Drift) == 0 && !slices.ContainsFunc(d.Cluster.Pools(), func(pool *api.Pool) bool { return !p.UpToDate[pool.Name] })
	return inEffect(p.Input.Snapshot.Digests, sharedDigests(d.File.Cluster), upToDate)
}

// inEffect empties the digest of a change that not all machines have yet, since taking it back is then a change too.
func inEffect(before, wanted map[string]string, upToDate bool) map[string]string {
	if !upToDate {
		for _, key := range changedKeys(before, wanted) {
			wanted[key] = ""
		}
	}
	return wanted
}

func changedKeys(before, wanted map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(wanted))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool {
		return before[key] == wanted[key] && wanted[key] != ""
	})
}

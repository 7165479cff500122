package talos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A Difference is how one machine config differs from another. It holds no values in clear.
type Difference struct {
	// Paths are the changed parts, such as "machine.sysctls" or "LinkConfig/eth0".
	Paths []string
	// Settings has what the wanted config says in each changed place, which is "" where it says nothing.
	Settings cluster.Settings
	// Reboot means that some of the changes take effect only at the next boot, whatever the node says.
	Reboot bool
	// Fixed are the keys of cluster.yaml behind changes that a live cluster does not survive.
	Fixed []string
	// Replacement names the changes that take effect only on a new machine.
	Replacement []string
	// Endpoint means that the API's URL changes, and Manifests that Talos's bootstrap manifests do.
	Endpoint, Manifests bool
	// DisablesCoreDNS and EnablesCoreDNS mean that CoreDNS leaves or joins those manifests.
	DisablesCoreDNS, EnablesCoreDNS bool
}

const endpointPath = "cluster.controlPlane.endpoint"

// fixedSettings maps places in the v1alpha1 document to the key that the user knows them by.
var fixedSettings = map[string]string{
	"cluster.network.podSubnets":     "kubernetes.pod_cidr",
	"cluster.network.serviceSubnets": "kubernetes.service_cidr",
	"cluster.network.dnsDomain":      "kubernetes.dns_domain",
	"cluster.network.cni.name":       "kubernetes.cni",
	"cluster.network.cni.urls":       "kubernetes.cni",
	"cluster.proxy.disabled":         "kubernetes.kube_proxy",
}

// implied are the values that Talos assumes for fixed settings that a config leaves out.
var implied = map[string]any{"cluster.network.cni.name": "flannel", "cluster.proxy.disabled": false}

// Compare returns the difference in meaning between two configs, whatever their layout and comments.
func Compare(have, want []byte) (Difference, error) {
	var d Difference
	if bytes.Equal(have, want) {
		return d, nil
	}
	before, err := flatten(have)
	if err != nil {
		return d, err
	}
	after, err := flatten(want)
	if err != nil {
		return d, err
	}
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if reflect.DeepEqual(before[path], after[path]) {
			continue
		}
		if d.Settings == nil {
			d.Settings = cluster.Settings{}
		}
		d.Settings[path] = digest(after[path])
		d.Reboot = d.Reboot || needsReboot(path, before, after)
		parts := strings.SplitN(path, ".", 3)
		if parts[0] != "machine" && parts[0] != "cluster" {
			parts = []string{path}
		}
		d.Paths = append(d.Paths, strings.Join(parts[:min(2, len(parts))], "."))
		if key, fixed := fixedSettings[path]; fixed && !reflect.DeepEqual(cmp.Or(before[path], implied[path]), cmp.Or(after[path], implied[path])) {
			d.Fixed = append(d.Fixed, key)
		}
		d.noteManifests(path, before, after)
		d.Replacement = append(d.Replacement, provisionedOnce(path, before[path], after[path])...)
		if vip, is := strings.CutPrefix(path, "Layer2VIPConfig/"); is && after[path] == nil && before[endpointPath] == "https://"+vip+":6443" {
			d.Fixed = append(d.Fixed, "network.kubeapi_vip, while it is the API's endpoint,")
		}
	}
	d.Paths, d.Fixed = slices.Compact(d.Paths), slices.Compact(d.Fixed)
	d.Replacement = slices.Compact(slices.Sorted(slices.Values(d.Replacement)))
	d.Endpoint = before[endpointPath] != after[endpointPath]
	return d, nil
}

// SettingsOf returns all that a config says.
func SettingsOf(machineConfig []byte) (cluster.Settings, error) {
	leaves, err := flatten(machineConfig)
	settings := cluster.Settings{}
	for path, value := range leaves {
		settings[path] = digest(value)
	}
	return settings, err
}

func digest(value any) string {
	if value == nil {
		return ""
	}
	return Hash(fmt.Append(nil, value))
}

// freeForm are the mappings whose keys are the user's own, and count even with an empty value.
var freeForm = []string{".extraArgs.", ".extraConfig.", ".scheduler.config.", ".env.", ".nodeLabels.", ".nodeAnnotations.", ".nodeTaints."}

// flatten returns the leaves of the v1alpha1 document by path, and each other document whole.
func flatten(text []byte) (map[string]any, error) {
	leaves := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		mapping, isMapping := value.(map[string]any)
		list, isList := value.([]any)
		switch {
		case len(mapping) > 0:
			for key, child := range mapping {
				walk(strings.TrimPrefix(path+"."+key, "."), child)
			}
		case value != nil && !isMapping && (!isList || len(list) > 0):
			leaves[path] = value
		case slices.ContainsFunc(freeForm, func(parent string) bool { return strings.Contains(path, parent) }):
			// Machinery writes an empty argument as null.
			if value == nil {
				value = ""
			}
			leaves[path] = value
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return leaves, nil
		} else if err != nil {
			return nil, errors.New("the machine config is not YAML")
		}
		switch kind, name := document["kind"], document["name"]; {
		case kind == nil:
			walk("", document)
		case name == nil:
			leaves[fmt.Sprint(kind)] = document
		default:
			leaves[fmt.Sprintf("%v/%v", kind, name)] = document
		}
	}
}

package enginetest

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
)

// ClusterYAML has a control plane, and the pools web, db with a data disk, and auto with autoscaling.
const ClusterYAML = `name: lab
talos: {version: v1.12.6, image_factory: "https://factory.invalid"}
kubernetes: {version: v1.33.4}
network: {cidr: 192.0.2.0/24, kubeapi_vip: 192.0.2.5}
proxmox: {url: "https://pve.invalid:8006", storage: local-lvm, iso_storage: local, network: {bridge: vmbr0}}
controlplane:
  count: 3
  cores: 2
  memory: 4
  disk: 40
  health: {auto_heal: true, unhealthy_timeout: 1m}
workers:
  web:
    count: 3
    cores: 2
    memory: 4
    disk: 40
    health: {auto_heal: true, unhealthy_timeout: 1m}
  db:
    count: 1
    cores: 2
    memory: 4
    disk: 40
    data_disks: [{name: data, size: 10}]
  auto:
    count: 1
    cores: 2
    memory: 4
    disk: 40
    autoscaling: {min: 0, max: 3}
`

// With returns a cluster.yaml in which the key at a dotted path has a value, given as YAML. An empty value deletes the key.
func With(source []byte, path, value string) []byte {
	var document, parsed yaml.Node
	if err := errors.Join(yaml.Unmarshal(source, &document), yaml.Unmarshal([]byte(value), &parsed)); err != nil {
		panic(err)
	}
	mapping, keys := document.Content[0], strings.Split(path, ".")
	for depth, key := range keys {
		at := slices.IndexFunc(mapping.Content, func(n *yaml.Node) bool { return n.Value == key })
		if at < 0 {
			at, mapping.Content = len(mapping.Content), append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.MappingNode})
		}
		switch {
		case depth < len(keys)-1:
			mapping = mapping.Content[at+1]
		case value == "":
			mapping.Content = slices.Delete(mapping.Content, at, at+2)
		default:
			mapping.Content[at+1] = parsed.Content[0]
		}
	}
	return must(yaml.Marshal(&document))
}

// Edit sets keys of the clone's cluster.yaml, given as pairs for [With], and commits nothing.
func (c *Clone) Edit(pairs ...string) {
	text := c.Read(config.FileName)
	for pair := range slices.Chunk(pairs, 2) {
		text = With(text, pair[0], pair[1])
		c.world.Logf("%s sets %s to %s", c.name, pair[0], pair[1])
	}
	c.Write(config.FileName, text)
}

// Push commits the clone's cluster.yaml.
func (c *Clone) Push() { c.Commit("edit", map[string][]byte{config.FileName: c.Read(config.FileName)}) }

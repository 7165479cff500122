package importer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

func applyOptions(d *convert.Draft, o Options) error {
	d.Set(o.Name, "name")
	d.Set(o.TalosVersion, "talos", "version")
	d.Set(o.KubernetesVersion, "kubernetes", "version")
	for _, setting := range o.Settings {
		key, text, _ := strings.Cut(setting, "=")
		path := strings.Split(key, ".")
		if strings.TrimSpace(text) == "" || slices.Contains(path, "") {
			return hint.With(errors.New("--set takes key.path=value"), "as in --set network.cidr=192.0.2.0/24; the value null removes a key")
		}
		values, err := config.ReadYAML("value", []byte(text))
		if err != nil || len(values) > 1 {
			return hint.With(fmt.Errorf("--set %s: the value is not YAML", key), "put text in double quotes, inside the shell's")
		}
		var value *yaml.Node
		if len(values) == 1 && values[0].Tag != "!!null" {
			value = values[0]
		}
		if err := set(d.Root(), path, value); err != nil {
			return fmt.Errorf("--set %s: %w", key, err)
		}
	}
	return nil
}

// set goes into a list by the number of an item. A nil value removes.
func set(n *yaml.Node, path []string, value *yaml.Node) error {
	key, last := path[0], len(path) == 1
	if isPlaceholder(n) {
		*n = yaml.Node{Kind: yaml.MappingNode}
	}
	var start, at int // where the entry and its value are in n.Content
	switch n.Kind {
	case yaml.SequenceNode:
		i, err := strconv.Atoi(key)
		if err != nil || i < 0 || i >= len(n.Content) {
			return hint.With(fmt.Errorf("the list has no item %s", key), "its %d items are numbered from 0", len(n.Content))
		}
		start, at = i, i
	case yaml.MappingNode:
		if convert.Child(n, key) == nil {
			if value == nil {
				return fmt.Errorf("there is no %s to remove", key)
			}
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, &yaml.Node{Kind: yaml.MappingNode})
		}
		start = 2 * slices.Index(convert.Keys(n), key)
		at = start + 1
	default:
		return hint.With(fmt.Errorf("%s would lie below a single value", key), "set that value instead")
	}
	switch {
	case !last:
		return set(n.Content[at], path[1:], value)
	case value == nil:
		n.Content = slices.Delete(n.Content, start, at+1)
	default:
		n.Content[at] = value
	}
	return nil
}

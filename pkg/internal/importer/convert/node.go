package convert

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Keys returns those of a mapping in order, and none for anything else.
func Keys(mapping *yaml.Node) (names []string) {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		names = append(names, mapping.Content[i].Value)
	}
	return names
}

// Child returns what lies below a mapping's keys, or nil.
func Child(n *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return n
	}
	for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == keys[0] {
			return Child(n.Content[i+1], keys[1:]...)
		}
	}
	return nil
}

// ChildText returns the single value below a mapping's keys, or "".
func ChildText(n *yaml.Node, keys ...string) string {
	if below := Child(n, keys...); below != nil {
		return below.Value
	}
	return ""
}

// Remove takes away the value below a mapping's keys, and the mappings that this leaves empty.
func Remove(n *yaml.Node, keys ...string) {
	i := 2 * slices.Index(Keys(n), keys[0])
	if i < 0 {
		return
	}
	if len(keys) > 1 {
		Remove(n.Content[i+1], keys[1:]...)
		if len(n.Content[i+1].Content) > 0 {
			return
		}
	}
	n.Content = slices.Delete(n.Content, i, i+2)
}

// Walk visits every value with its dotted path, and goes below those for which visit holds.
func Walk(n *yaml.Node, path string, visit func(path string, n *yaml.Node) bool) {
	if !visit(path, n) {
		return
	}
	for i, below := range n.Content {
		if n.Kind != yaml.MappingNode {
			Walk(below, fmt.Sprintf("%s.%d", path, i), visit)
		} else if i%2 == 1 {
			Walk(below, strings.TrimPrefix(path+"."+n.Content[i-1].Value, "."), visit)
		}
	}
}

package config

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// maxExpansion bounds a file with its aliases written out: its text, plus nodeCost for each value.
	maxExpansion = 32 << 20
	nodeCost     = 64
	maxDepth     = 100
)

// boundExpansion refuses documents that are endless or enormous once their aliases are followed.
func boundExpansion(documents []*yaml.Node) *problem {
	size := 0
	// blame is the outermost alias on the way to n, if there is one.
	var walk func(n, blame *yaml.Node, depth int) *problem
	walk = func(n, blame *yaml.Node, depth int) *problem {
		culprit := blame
		if culprit == nil {
			culprit = n
		}
		size += nodeCost + len(n.Value)
		if size > maxExpansion {
			return &problem{position: positionOf(culprit), text: "the file holds too much once its aliases are expanded; use fewer values, and fewer aliases of aliases"}
		}
		if depth > maxDepth {
			return &problem{position: positionOf(culprit), text: fmt.Sprintf("values nest more than %d deep; check for an alias inside its own anchor", maxDepth)}
		}
		if n.Alias != nil {
			return walk(n.Alias, culprit, depth)
		}
		for _, child := range n.Content {
			if failure := walk(child, blame, depth+1); failure != nil {
				return failure
			}
		}
		return nil
	}
	for _, document := range documents {
		if failure := walk(document, nil, 0); failure != nil {
			return failure
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// An entry is a key and its value, either of which may be an alias.
type entry struct{ key, value *yaml.Node }

func (e entry) name() string { return resolve(e.key).Value }

// A flaw is a key that a mapping cannot have. first is set if the key is a repeat.
type flaw struct {
	entry
	first *yaml.Node
	text  string
}

// entries returns what a mapping holds, in file order, with merge keys carried out: its own keys win,
// then those of earlier merges.
func entries(mapping *yaml.Node) (found []entry, flaws []flaw) {
	own := make(map[string]*yaml.Node, len(mapping.Content)/2)
	var stated []entry
	for i := 0; i < len(mapping.Content); i += 2 {
		e := entry{mapping.Content[i], mapping.Content[i+1]}
		switch first := own[e.name()]; {
		case resolve(e.key).Kind != yaml.ScalarNode:
			flaws = append(flaws, flaw{entry: e, text: "a key is a list or mapping; put quotes round text that starts with { or ["})
		case first != nil:
			flaws = append(flaws, flaw{e, first, fmt.Sprintf("the key is already set on line %d; keep one of the two", first.Line)})
		default:
			own[e.name()] = e.key
			stated = append(stated, e)
		}
	}
	for _, e := range stated {
		if e.key.Tag != "!!merge" {
			found = append(found, e)
			continue
		}
		sources := []*yaml.Node{e.value}
		if list := resolve(e.value); list.Kind == yaml.SequenceNode {
			sources = list.Content
		}
		for _, source := range sources {
			source = resolve(source)
			if source.Kind != yaml.MappingNode {
				flaws = append(flaws, flaw{entry: e, text: "<< can only merge mappings; write `<<: *anchor` or `<<: [*one, *two]`"})
				continue
			}
			merged, mergedFlaws := entries(source)
			flaws = append(flaws, mergedFlaws...)
			for _, m := range merged {
				if own[m.name()] == nil {
					own[m.name()] = m.key
					found = append(found, m)
				}
			}
		}
	}
	return found, flaws
}

// lookup returns the entry at a path of keys, or nil.
func lookup(n *yaml.Node, key string, deeper ...string) *entry {
	n = resolve(n)
	if n.Kind != yaml.MappingNode {
		return nil
	}
	found, _ := entries(n)
	for _, e := range found {
		switch {
		case e.name() != key:
		case len(deeper) == 0:
			return &e
		default:
			return lookup(e.value, deeper[0], deeper[1:]...)
		}
	}
	return nil
}

package yamledit

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// WithEntries yields the texts in which the entries of more may have come to end a top-level section.
// The library does not say where a value ends, so each likely place is tried.
func (e *Editor) WithEntries(key string, more *yaml.Node) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, e.splices = range e.placesFor(key, more) {
			if edited, err := e.Result(); err == nil && !yield(edited) {
				return
			}
		}
	}
}

// Under returns a mapping of one entry.
func Under(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, value}}
}

func (e *Editor) placesFor(key string, more *yaml.Node) [][]splice {
	top := e.Document
	inFlow, indent := top.Style&yaml.FlowStyle != 0, top.Content[0].Column-1
	found := Lookup(top, key)
	switch {
	case found == nil && inFlow:
		return e.endsOfFlow(top, Under(key, more))
	case found == nil:
		return [][]splice{{e.blockBefore(len(e.Starts)+1, indent, Under(key, more))}}
	}
	section, next := found.Value, len(e.Starts)+1
	if i := slices.Index(top.Content, section); i >= 0 && i+1 < len(top.Content) {
		next = top.Content[i+1].Line
	}
	var places [][]splice
	if len(section.Content) == 0 {
		start := e.offset(section)
		end := start + len(section.Value)
		if bytes.HasPrefix(e.Source[start:], []byte("{}")) {
			end = start + len("{}")
		}
		if inFlow {
			places = append(places, []splice{{start, end, " {" + flowEntries(more) + "}"}})
		} else {
			if end > start {
				start = len(bytes.TrimRight(e.Source[:start], " "))
			}
			places = append(places, []splice{{start, end, ""}, e.blockBefore(next, indent+2, more)})
		}
	}
	if section.Style&yaml.FlowStyle != 0 {
		return append(places, e.endsOfFlow(section, more)...)
	}
	if len(section.Content) > 0 {
		places = append(places, []splice{e.blockBefore(next, section.Content[0].Column-1, more)})
	}
	return places
}

// blockBefore adds entries ahead of a line, and of the blank lines and comments that lead up to it.
func (e *Editor) blockBefore(line, indent int, mapping *yaml.Node) splice {
	for ; line > 1; line-- {
		above := string(e.Line(line - 1))
		if strings.TrimSpace(above) != "" && !strings.HasPrefix(above, "#") && !strings.HasPrefix(above, "...") {
			break
		}
	}
	start, lineEnd := len(e.Source), e.newline()
	var block strings.Builder
	if line <= len(e.Starts) {
		start = e.Starts[line-1]
	} else {
		block.WriteString(lineEnd)
	}
	for text := range strings.Lines(emit(mapping)) {
		if text != "\n" {
			block.WriteString(strings.Repeat(" ", indent))
		}
		block.WriteString(strings.TrimSuffix(text, "\n") + lineEnd)
	}
	return splice{start, start, block.String()}
}

// endsOfFlow adds entries ahead of each of the first closing braces after the last value of a mapping.
func (e *Editor) endsOfFlow(mapping, more *yaml.Node) (places [][]splice) {
	const tries = 16
	last, added := mapping, flowEntries(more)
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	for at := e.offset(last); at < len(e.Source) && len(places) < 2*tries; at++ {
		if e.Source[at] == '}' {
			places = append(places, []splice{{at, at, ", " + added}}, []splice{{at, at, added}})
		}
	}
	return places
}

func flowEntries(mapping *yaml.Node) string {
	flow, _ := Expand(mapping, func(n *yaml.Node) yaml.Style { return n.Style })
	flow.Style = yaml.FlowStyle
	return strings.TrimSuffix(strings.TrimPrefix(emit(flow), "{"), "}\n")
}

func emit(n *yaml.Node) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(n) // a failure shows when the result is read back
	return text.String()
}

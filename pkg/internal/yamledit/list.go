package yamledit

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// AddItem adds to the list under a key, which may be missing, or be one value with commas in it.
func (e *Editor) AddItem(mapping *yaml.Node, key, item string) {
	switch list := ValueOf(mapping, key); {
	case list == nil && len(mapping.Content) > 0:
		e.addBefore(mapping, mapping.Content[len(mapping.Content)-2], key+": ["+item+"]")
	case list == nil:
	case list.Kind == yaml.ScalarNode:
		_, end := e.locate(list, lastPart(list.Value))
		e.replace(end, end, ","+item)
	case list.Style&yaml.FlowStyle != 0:
		at := e.offset(list)
		at += bytes.IndexByte(e.Source[at:], '[') + 1
		if len(list.Content) > 0 {
			item += ", "
		}
		e.replace(at, at, item)
	case len(list.Content) > 0:
		start, end := e.linesOf(list.Content[len(list.Content)-1])
		indent, _, _ := bytes.Cut(e.Source[start:], []byte("-"))
		line := string(indent) + "- " + item + e.newline()
		if e.Source[end-1] != '\n' {
			line = e.newline() + line
		}
		e.replace(end, end, line)
	}
}

// RemoveItem removes the first item that matches from such a list, and reports whether it has.
func (e *Editor) RemoveItem(mapping *yaml.Node, key string, matches func(string) bool) bool {
	list := ValueOf(mapping, key)
	if list == nil {
		return false
	}
	for _, item := range append([]*yaml.Node{list}, list.Content...) {
		parts := partsOf(Resolve(item).Value)
		at := slices.IndexFunc(parts, matches)
		if at < 0 {
			continue
		}
		start, end := e.locate(item, parts[at])
		switch {
		case len(parts) > 1 && item.Kind == yaml.ScalarNode:
			start, end = e.withComma(start, end)
		case item == list:
			if bytes.HasPrefix(e.Source[end:], []byte(",")) {
				end++
			}
		case len(parts) > 1:
			return false
		case list.Style&yaml.FlowStyle != 0:
			if item.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
				start, end = start-1, min(end+1, len(e.Source))
			}
			start, end = e.withComma(start, end)
		default:
			start, end = e.linesOf(item)
		}
		e.replace(start, end, "")
		return start < end
	}
	return false
}

func partsOf(commaList string) (parts []string) {
	for part := range strings.SplitSeq(commaList, ",") {
		part = strings.TrimSpace(part)
		if part != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

func lastPart(commaList string) string {
	if parts := partsOf(commaList); len(parts) > 0 {
		return parts[len(parts)-1]
	}
	return ""
}

// locate returns the span of a part of a scalar, or of the alias that stands for it. It is empty if there is none.
func (t *Text) locate(n *yaml.Node, part string) (start, end int) {
	if n.Kind == yaml.AliasNode {
		part = "*" + n.Value
	}
	start = t.offset(n)
	if at := bytes.Index(t.Source[start:], []byte(part)); at >= 0 {
		return start + at, start + at + len(part)
	}
	return start, start
}

// linesOf returns the span of the whole lines that an item of a block list is on.
func (t *Text) linesOf(item *yaml.Node) (start, end int) {
	_, end = t.locate(item, lastPart(item.Value))
	last, _ := t.Position(end)
	return t.Starts[item.Line-1], t.Starts[last-1] + len(t.Line(last))
}

var commaAfter, commaBefore = regexp.MustCompile(`^\s*,\s*`), regexp.MustCompile(`\s*,\s*$`)

// withComma widens a span by the comma that parts it from a neighbour.
func (t *Text) withComma(start, end int) (int, int) {
	if before := commaBefore.Find(t.Source[:start]); before != nil {
		return start - len(before), end
	}
	return start, end + len(commaAfter.Find(t.Source[end:]))
}

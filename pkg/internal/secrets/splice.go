package secrets

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The functions here change the text of a ConfigFile in place, since encoding it anew would lose its layout.
// They cover the usual layouts, and leave it to the caller to check the result.

// withRecipient adds recipient to the rule that matches subject.
func withRecipient(text, subject string, recipient Recipient) string {
	groups := keyGroupsFor(text, subject)
	if len(groups) == 0 {
		return text
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	group := groups[0]
	list := field(group, "age")
	switch {
	case list == nil && len(group.Content) > 0:
		last := group.Content[len(group.Content)-2]
		at := offsetOf(text, last)
		return text[:at] + "age: [" + string(recipient) + "]" + newline + strings.Repeat(" ", last.Column-1) + text[at:]
	case list == nil:
		return text
	case list.Kind == yaml.ScalarNode:
		_, end := locate(text, list, lastOf(list.Value))
		return text[:end] + "," + string(recipient) + text[end:]
	case list.Style&yaml.FlowStyle != 0:
		at := offsetOf(text, list)
		at += strings.Index(text[at:], "[") + 1
		if len(list.Content) == 0 {
			return text[:at] + string(recipient) + text[at:]
		}
		return text[:at] + string(recipient) + ", " + text[at:]
	case len(list.Content) > 0:
		start, end := linesOf(text, list.Content[len(list.Content)-1])
		indent, _, _ := strings.Cut(text[start:], "-")
		return strings.TrimSuffix(text[:end], newline) + newline + indent + "- " + string(recipient) + newline + text[end:]
	}
	return text
}

// withoutRecipient removes every mention of recipient from the rule that matches subject.
func withoutRecipient(text, subject string, recipient Recipient) string {
	for _, group := range keyGroupsFor(text, subject) {
		list := field(group, "age")
		if list == nil {
			continue
		}
		for _, item := range append([]*yaml.Node{list}, list.Content...) {
			entries := entriesOf(resolve(item).Value)
			at := slices.IndexFunc(entries, func(entry string) bool { return recipientOf(entry) == recipient })
			if at < 0 {
				continue
			}
			start, end := locate(text, item, entries[at])
			switch {
			case len(entries) > 1 && item.Kind == yaml.ScalarNode:
				start, end = withComma(text, start, end)
			case item == list:
				if strings.HasPrefix(text[end:], ",") {
					end++
				}
			case len(entries) > 1:
				return text
			case list.Style&yaml.FlowStyle != 0:
				if item.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
					start, end = start-1, min(end+1, len(text))
				}
				start, end = withComma(text, start, end)
			default:
				start, end = linesOf(text, item)
			}
			if start >= end {
				return text
			}
			return withoutRecipient(text[:start]+text[end:], subject, recipient)
		}
	}
	return text
}

// keyGroupsFor returns the mappings that may hold "age" in the first rule that matches subject.
func keyGroupsFor(text, subject string) []*yaml.Node {
	var file struct {
		Rules []yaml.Node `yaml:"creation_rules"`
	}
	if yaml.Unmarshal([]byte(text), &file) != nil {
		return nil
	}
	for _, node := range file.Rules {
		rule := resolve(&node)
		if pattern := field(rule, "path_regex"); pattern != nil {
			if matches, _ := regexp.MatchString(pattern.Value, subject); !matches {
				continue
			}
		}
		if groups := groupsIn(field(rule, "key_groups")); len(groups) > 0 {
			return groups
		}
		return []*yaml.Node{rule}
	}
	return nil
}

func groupsIn(list *yaml.Node) (groups []*yaml.Node) {
	if list == nil {
		return nil
	}
	for _, group := range list.Content {
		groups = append(append(groups, resolve(group)), groupsIn(field(resolve(group), "merge"))...)
	}
	return groups
}

// field returns the value of a key, also one that << brings in, or nil.
func field(mapping *yaml.Node, key string) *yaml.Node {
	var fields map[string]yaml.Node
	_ = mapping.Decode(&fields)
	if value, ok := fields[key]; ok {
		return resolve(&value)
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func entriesOf(commaList string) (entries []string) {
	for entry := range strings.SplitSeq(commaList, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

func lastOf(commaList string) string {
	if entries := entriesOf(commaList); len(entries) > 0 {
		return entries[len(entries)-1]
	}
	return ""
}

// offsetOf returns where a node starts. Columns count characters, not bytes.
func offsetOf(text string, node *yaml.Node) int {
	lines := strings.SplitAfter(text, "\n")
	above := min(node.Line, len(lines)) - 1
	line := []rune(lines[above])
	return len(strings.Join(lines[:above], "")) + len(string(line[:min(node.Column-1, len(line))]))
}

// locate returns the span of an entry of a scalar, or of the alias that stands for it. It is empty if there is none.
func locate(text string, node *yaml.Node, entry string) (start, end int) {
	if node.Kind == yaml.AliasNode {
		entry = "*" + node.Value
	}
	start = offsetOf(text, node)
	if at := strings.Index(text[start:], entry); at >= 0 {
		return start + at, start + at + len(entry)
	}
	return start, start
}

// linesOf returns the span of the whole lines that an item of a block list is on.
func linesOf(text string, item *yaml.Node) (start, end int) {
	_, end = locate(text, item, lastOf(item.Value))
	rest, _, _ := strings.Cut(text[end:], "\n")
	return strings.LastIndex(text[:offsetOf(text, item)], "\n") + 1, min(end+len(rest)+1, len(text))
}

var commaAfter, commaBefore = regexp.MustCompile(`^\s*,\s*`), regexp.MustCompile(`\s*,\s*$`)

// withComma widens a span by the comma that parts it from a neighbour.
func withComma(text string, start, end int) (int, int) {
	if before := commaBefore.FindString(text[:start]); before != "" {
		return start - len(before), end
	}
	return start, end + len(commaAfter.FindString(text[end:]))
}

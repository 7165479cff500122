package ui

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	numberedNode = regexp.MustCompile(`\b[a-z0-9][a-z0-9-]*-\d{2,}\b`)
	// A listed machine may have any name, which a message then starts with.
	firstWord = regexp.MustCompile(`^[^ :]+`)
	address   = regexp.MustCompile(`\b\d+(\.\d+){3}(:\d+)?`)
)

// groupBy keeps the order in which keys first appear.
func groupBy[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, known := index[k]; !known {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// Fold puts messages that differ only in their node into one, if standard error is a terminal.
func (c *Console) Fold(messages []string) []string {
	if c.errWidth == 0 {
		return messages
	}
	return fold(messages)
}

func fold(messages []string) []string {
	nodeOf := func(text string) string { return cmp.Or(numberedNode.FindString(text), firstWord.FindString(text)) }
	cause := func(text string) string {
		node := nodeOf(text)
		text = numberedNode.ReplaceAllStringFunc(strings.Replace(text, node, "", 1), func(name string) string { return either(name == node, "", name) })
		return address.ReplaceAllString(text, "")
	}
	var folded []string
	for _, alike := range groupBy(messages, cause) {
		if len(alike) > 2 {
			alike = []string{alike[0] + "\n    likewise: " + nameRanges(each(alike[1:], nodeOf))}
		}
		folded = append(folded, alike...)
	}
	return folded
}

// nameRanges leaves out no name: it writes three or more in a row as "prod-gpu-01 to prod-gpu-39".
func nameRanges(names []string) string {
	split := func(name string) (string, int) {
		stem := strings.TrimRight(name, "0123456789")
		number, err := strconv.Atoi(name[len(stem):])
		if err != nil {
			return name, -2
		}
		return stem, number
	}
	names = slices.Compact(slices.SortedFunc(slices.Values(names), func(a, b string) int {
		stemA, numberA := split(a)
		stemB, numberB := split(b)
		return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(numberA, numberB), cmp.Compare(a, b))
	}))
	var parts []string
	for len(names) > 0 {
		stem, first := split(names[0])
		run := 1
		for ; run < len(names); run++ {
			if s, number := split(names[run]); s != stem || number != first+run {
				break
			}
		}
		if run > 2 {
			parts = append(parts, names[0]+" to "+names[run-1])
		} else {
			parts = append(parts, names[:run]...)
		}
		names = names[run:]
	}
	return strings.Join(parts, ", ")
}

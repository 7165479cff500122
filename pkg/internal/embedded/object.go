package embedded

import (
	"errors"
	"slices"
)

// FillObject returns a copy of a Kubernetes object with the values of the credentials in it.
func FillObject(object map[string]any, credentials map[string]string) (map[string]any, error) {
	var missing []error
	filled := mapStrings(object, filler(credentials, &missing)).(map[string]any)
	return filled, errors.Join(missing...)
}

// MaskObject returns a copy that is the same whatever data key its file has.
func MaskObject(object map[string]any) map[string]any {
	masked := mapStrings(object, func(text string) string { return ciphertext.ReplaceAllString(text, "******") }).(map[string]any)
	delete(masked, metadataKey)
	return masked
}

func mapStrings(node any, change func(string) string) any {
	switch node := node.(type) {
	case string:
		return change(node)
	case []any:
		items := make([]any, len(node))
		for i, item := range node {
			items[i] = mapStrings(item, change)
		}
		return items
	case map[string]any:
		entries := map[string]any{}
		for key, entry := range node {
			entries[key] = mapStrings(entry, change)
		}
		return entries
	}
	return node
}

// Referring returns the part of an object that has references, with its lists whole as a merge patch needs them, and their keys.
func Referring(object map[string]any) (part map[string]any, keys []string) {
	part = map[string]any{}
	for name, entry := range object {
		var own []string
		if mapping, is := entry.(map[string]any); is {
			entry, own = Referring(mapping)
		} else {
			mapStrings(entry, func(text string) string {
				own = append(own, keysIn(text)...)
				return text
			})
		}
		if len(own) > 0 {
			part[name], keys = entry, append(keys, own...)
		}
	}
	return part, slices.Compact(slices.Sorted(slices.Values(keys)))
}

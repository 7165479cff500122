package secrets

import (
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	rulesKey = "creation_rules"
	// ownPattern is narrow, so that the repository's other files get no recipient from it.
	ownPattern = `^secrets[/\\].*\.sops\.yaml$`
)

// withOwnRule returns the cluster directory's [ConfigFile] with a rule for our files, or nil if that is not safe.
// The rule comes last, so every file that has one keeps it.
func (s Store) withOwnRule(recipient string) []byte {
	old, err := os.ReadFile(s.path(ConfigFile))
	if err != nil {
		return nil
	}
	text := appendRule(string(old), "- path_regex: "+ownPattern, "  age: "+recipient)
	var want, got map[string]any
	if yaml.Unmarshal(old, &want) != nil || yaml.Unmarshal([]byte(text), &got) != nil {
		return nil
	}
	if want == nil {
		want = map[string]any{}
	}
	rules, _ := want[rulesKey].([]any)
	want[rulesKey] = append(rules, map[string]any{"path_regex": ownPattern, "age": recipient})
	groups, err := new(configText).groups(text, TalosFile)
	if err != nil || !reflect.DeepEqual(got, want) || !slices.Equal(recipientsOf(groups), []Recipient{Recipient(recipient)}) {
		return nil
	}
	return []byte(text)
}

// appendRule adds lines to the end of the rules, and keeps all others. The caller checks the result.
func appendRule(text string, rule ...string) string {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += newline
	}
	lines := slices.Collect(strings.Lines(text))
	start := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(strings.TrimPrefix(line, "\ufeff"), rulesKey+":") })
	if start < 0 {
		start, lines = len(lines), append(lines, rulesKey+":"+newline)
	}
	end, indent := start+1, "  "
	for i := start + 1; i < len(lines); i++ {
		content := strings.TrimSpace(lines[i])
		if content == "" || content[0] == '#' {
			continue
		}
		if lines[i][0] != ' ' && content != "-" && !strings.HasPrefix(content, "- ") {
			break
		}
		if end == start+1 {
			indent, _, _ = strings.Cut(lines[i], "-")
		}
		end = i + 1
	}
	return strings.Join(slices.Insert(lines, end, indent+strings.Join(rule, newline+indent)+newline), "")
}

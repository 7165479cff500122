package secrets

import (
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// withRecipient adds recipient to the rule that matches subject. The caller checks the result.
func withRecipient(text, subject string, recipient Recipient) string {
	e, groups := keyGroupsFor(text, subject)
	if len(groups) == 0 {
		return text
	}
	e.AddItem(groups[0], "age", string(recipient))
	edited, err := e.Result()
	if err != nil {
		return text
	}
	return string(edited)
}

// withoutRecipient removes every mention of recipient from the rule that matches subject. The caller checks the result.
func withoutRecipient(text, subject string, recipient Recipient) string {
	e, groups := keyGroupsFor(text, subject)
	for _, group := range groups {
		if !e.RemoveItem(group, "age", func(item string) bool { return recipientOf(item) == recipient }) {
			continue
		}
		if edited, err := e.Result(); err == nil {
			return withoutRecipient(string(edited), subject, recipient)
		}
		break
	}
	return text
}

// keyGroupsFor returns an editor, and in it the mappings that may hold "age" in the first rule that matches subject.
func keyGroupsFor(text, subject string) (*yamledit.Editor, []*yaml.Node) {
	documents, err := yamledit.ReadDocuments([]byte(text))
	if err != nil || len(documents) == 0 {
		return nil, nil
	}
	e := yamledit.New([]byte(text), documents[0])
	for _, rule := range itemsOf(e.Document, "creation_rules") {
		if pattern := yamledit.ValueOf(rule, "path_regex"); pattern != nil {
			if matches, _ := regexp.MatchString(pattern.Value, subject); !matches {
				continue
			}
		}
		if groups := groupsIn(rule, "key_groups"); len(groups) > 0 {
			return e, groups
		}
		return e, []*yaml.Node{rule}
	}
	return e, nil
}

func groupsIn(mapping *yaml.Node, key string) (groups []*yaml.Node) {
	for _, group := range itemsOf(mapping, key) {
		groups = append(append(groups, group), groupsIn(group, "merge")...)
	}
	return groups
}

func itemsOf(mapping *yaml.Node, key string) (items []*yaml.Node) {
	if list := yamledit.ValueOf(mapping, key); list != nil {
		for _, item := range list.Content {
			items = append(items, yamledit.Resolve(item))
		}
	}
	return items
}

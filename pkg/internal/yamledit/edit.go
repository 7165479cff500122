// Package yamledit changes YAML in its text, since encoding it anew would lose its comments and layout.
// It covers the usual layouts, so a caller must read the result back and compare it with what was meant.
package yamledit

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An Editor gathers changes to one text. Set and Unset keep Document in step, so that a caller can see what
// an edit did to the aliases.
type Editor struct {
	*Text
	Document *yaml.Node
	splices  []splice
	lost     bool // some value was not where its position said
}

// A splice replaces source[start:end].
type splice struct {
	start, end int
	text       string
}

// New returns an editor for source, which document was read from.
func New(source []byte, document *yaml.Node) *Editor {
	return &Editor{Text: IndexText(source), Document: document}
}

func (e *Editor) replace(start, end int, text string) {
	e.splices = append(e.splices, splice{start, end, text})
}

// Set gives a key its own one-word value in a mapping, or in an alias of one.
func (e *Editor) Set(mapping *yaml.Node, key, value string) {
	scalar := func(tag, text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text} }
	current := Lookup(mapping, key)
	switch {
	case mapping.Alias != nil:
		alias := *mapping
		e.replaceAlias(mapping, "{<<: *"+alias.Value+", "+key+": "+value+"}")
		*mapping = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("!!merge", "<<"), &alias, scalar("", key), scalar("", value)}}
	case current == nil, !slices.Contains(mapping.Content, current.Key):
		e.addBefore(mapping, mapping.Content[0], key+": "+value)
		mapping.Content = append(mapping.Content, scalar("", key), scalar("", value))
	case current.Value.Alias != nil:
		e.replaceAlias(current.Value, value)
		*current.Value = *scalar("", value)
	case IsNull(current.Value) && current.Value.Value == "":
		start := e.offset(current.Key) + len(key+":")
		e.replace(start, start, " "+value)
		*current.Value = *scalar("", value)
	default:
		e.replaceScalar(current.Value, value)
	}
}

// Unset takes back an entry that stands exactly as Set adds one, and reports whether there was one.
func (e *Editor) Unset(mapping *yaml.Node, key, value string) bool {
	if mapping.Kind != yaml.MappingNode || len(mapping.Content) < 4 {
		return false
	}
	entry := key + ": " + value
	if alias := mapping.Content[1]; alias.Alias != nil {
		start, wrapped := e.offset(mapping), "{<<: *"+alias.Value+", "+entry+"}"
		if bytes.HasPrefix(e.Source[start:], []byte(wrapped)) {
			e.replace(start, start+len(wrapped), "*"+alias.Value)
			*mapping = *alias
			return true
		}
	}
	start, end := e.offset(mapping.Content[0]), e.offset(mapping.Content[2])
	if start > end || strings.TrimRight(string(e.Source[start:end]), ", \r\n") != entry {
		return false
	}
	e.replace(start, end, "")
	mapping.Content = mapping.Content[2:]
	return true
}

// RenameKey gives a one-word key another name.
func (e *Editor) RenameKey(key *yaml.Node, name string) { e.replaceScalar(key, name) }

// scalarSyntax finds a value behind its anchor, tag, block header and comments, and inside its quotes.
var scalarSyntax = regexp.MustCompile(`^(?:[&!|>]\S*\s+|#[^\r\n]*\s+)*("[^"]*"|'[^']*'|[-+~\w]+)`)

// replaceScalar keeps the value's quotes. Its aliases are written out, so that they keep the old value.
func (e *Editor) replaceScalar(n *yaml.Node, value string) {
	offset := e.offset(n)
	match := scalarSyntax.FindSubmatchIndex(e.Source[offset:])
	if match == nil {
		e.lost = true
		return
	}
	start, end := offset+match[2], offset+match[3]
	if n.Anchor != "" {
		e.writeOutAliases(e.Document, n, string(e.Source[start:end]))
	}
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		start, end = start+1, end-1
	}
	e.replace(start, end, value)
	n.Value = value
}

func (e *Editor) writeOutAliases(within, anchor *yaml.Node, spelling string) {
	for _, n := range within.Content {
		if n.Alias == anchor {
			e.replaceAlias(n, spelling)
			*n = yaml.Node{Kind: yaml.ScalarNode, Value: anchor.Value}
		}
		e.writeOutAliases(n, anchor, spelling)
	}
}

func (e *Editor) replaceAlias(alias *yaml.Node, text string) {
	start := e.offset(alias)
	e.replace(start, start+len("*"+alias.Value), text)
}

// addBefore adds an entry ahead of a key, whose place is certain where a value's end is not.
func (e *Editor) addBefore(mapping, key *yaml.Node, entry string) {
	separator := ", "
	if mapping.Style&yaml.FlowStyle == 0 {
		separator = e.newline() + strings.Repeat(" ", key.Column-1)
	}
	start := e.offset(key)
	e.replace(start, start, entry+separator)
}

// Result returns the edited text, or an error if it is no longer YAML.
func (e *Editor) Result() ([]byte, error) {
	errLost := errors.New("a value is not where it was expected")
	if e.lost {
		return nil, errLost
	}
	slices.SortFunc(e.splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var edited []byte
	done := 0
	for _, s := range e.splices {
		if s.start < done {
			return nil, errLost
		}
		edited = append(append(edited, e.Source[done:s.start]...), s.text...)
		done = s.end
	}
	edited = append(edited, e.Source[done:]...)
	_, err := ReadDocuments(edited)
	return edited, err
}

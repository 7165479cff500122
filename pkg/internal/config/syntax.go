package config

import (
	"bytes"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// parseDocument returns the one YAML document of a cluster.yaml.
func parseDocument(source []byte) (*yaml.Node, error) {
	documents, failure := parseYAML(source)
	switch {
	case failure != nil:
		return nil, *failure
	case len(documents) == 0:
		return nil, problem{position: position{1, 1}, text: "the file is empty; delete it, and `kubectl pools init NAME --provider PROVIDER` writes one to start from"}
	}
	if failure := foreignFile(documents[0]); failure != nil {
		return nil, *failure
	}
	if len(documents) > 1 {
		return nil, problem{position: positionOf(documents[1]), text: "a second YAML document starts here; remove the --- before it, or give it a cluster directory of its own"}
	}
	return documents[0], nil
}

// parseYAML returns the documents that are not empty. Following their aliases is safe.
func parseYAML(source []byte) ([]*yaml.Node, *problem) {
	if len(source) > MaxFileSize {
		return nil, &problem{position: position{1, 1}, text: fmt.Sprintf("the file is over the limit of %d MiB; split it into smaller patch files", MaxFileSize>>20)}
	}
	if !utf8.Valid(source) || bytes.IndexByte(source, 0) >= 0 {
		offset := bytes.IndexFunc(source, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		line, column := yamledit.IndexText(source).Position(offset)
		return nil, &problem{position: position{line, column}, text: "the file is not UTF-8 (UTF-16 or Latin-1, perhaps); save it as UTF-8"}
	}
	documents, err := yamledit.ReadDocuments(source)
	if err != nil {
		return nil, explainSyntax(source, err)
	}
	return documents, boundExpansion(documents)
}

const (
	noBreakSpace = "\u00a0"
	gluedColon   = "a no-break space follows the colon; replace it with a plain one"
)

var (
	libraryError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	blankOrComment = regexp.MustCompile(`^\s*(#|$)`)
	gluedKey       = regexp.MustCompile(`^\S+:\x{a0}`)
	unquotedAt     = regexp.MustCompile(`(?:^|[-:]\s|[\[,])\s*@`)
)

// explainSyntax turns the YAML library's error into a problem that repeats nothing from the file.
func explainSyntax(source []byte, err error) *problem {
	parts := libraryError.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1]) // some errors have no line
	cause := parts[2]

	text := yamledit.IndexText(source)
	number := failingLine(text, err, max(reported, 1))
	previous := max(number-1, 1)
	for previous > 1 && blankOrComment.Match(text.Line(previous)) {
		previous--
	}
	line, above := string(text.Line(number)), string(text.Line(previous))
	indent := len(line) - len(strings.TrimLeft(line, " "))
	at := func(offset int, message string) *problem {
		return &problem{position: position{number, utf8.RuneCountInString(line[:offset]) + 1}, text: message}
	}

	switch {
	case strings.HasPrefix(line[indent:], "\t"):
		return at(indent, "a tab is used to indent; YAML needs spaces")
	case strings.Contains(cause, "cannot start any token") && unquotedAt.MatchString(line):
		return at(unquotedAt.FindStringIndex(line)[1]-1, `YAML does not let a value start with @; put it in quotes, as in "@patches/gpu.yaml"`)
	case strings.HasPrefix(cause, "unknown anchor"):
		return at(max(strings.Index(line, "*"), 0), "an alias names no anchor; define the &anchor above it, or put a value that starts with * in quotes")
	case strings.Contains(line, noBreakSpace):
		return at(strings.Index(line, noBreakSpace), "YAML does not take a no-break space for a space; replace it with a plain one")
	case strings.Contains(above, ":"+noBreakSpace):
		return &problem{position: position{previous, 1}, text: gluedColon}
	case strings.HasPrefix(line, "```"):
		return at(0, "a Markdown code fence was copied with the text; remove the lines that start with ```")
	case strings.HasPrefix(line, "<<<<<<<"), strings.HasPrefix(line, "======="):
		return at(0, "a merge conflict is marked here; resolve it")
	}
	return at(indent, "not valid YAML: "+cause+"; check the indentation, colons, quotes and brackets here and on the line above")
}

// failingLine returns the first line with which the file fails as the whole does. The library reports
// where the enclosing block began, which can be far above the mistake.
func failingLine(text *yamledit.Text, err error, reported int) int {
	const worthSearching = 256 << 10
	lines := len(text.Starts)
	reported = min(reported, lines)
	if len(text.Source) > worthSearching {
		return reported
	}
	return reported + sort.Search(lines-reported, func(i int) bool {
		_, prefixErr := yamledit.ReadDocuments(text.Source[:text.Starts[reported+i]])
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
}

// findGluedKey returns the first key that a no-break space has made one text with its value, or nil.
func findGluedKey(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.ScalarNode && n.Style == 0 && gluedKey.MatchString(n.Value) {
		return n
	}
	for _, child := range n.Content {
		if found := findGluedKey(child); found != nil {
			return found
		}
	}
	return nil
}

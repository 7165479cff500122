package yamledit

import (
	"bytes"
	"cmp"
	"regexp"
	"sort"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// ByteOrderMark starts the files of some editors.
const ByteOrderMark = "\ufeff"

// lineBreak is whatever the YAML library counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// A Text converts between the YAML library's positions and byte offsets.
type Text struct {
	Source []byte
	Starts []int // of each line
}

// IndexText finds the lines of source.
func IndexText(source []byte) *Text {
	t := &Text{Source: source, Starts: []int{0}}
	if bytes.HasPrefix(source, []byte(ByteOrderMark)) {
		t.Starts[0] = len(ByteOrderMark)
	}
	for _, match := range lineBreak.FindAllIndex(source, -1) {
		t.Starts = append(t.Starts, match[1])
	}
	return t
}

// Line returns a line with its line break.
func (t *Text) Line(number int) []byte {
	if number == len(t.Starts) {
		return t.Source[t.Starts[number-1]:]
	}
	return t.Source[t.Starts[number-1]:t.Starts[number]]
}

func (t *Text) offset(n *yaml.Node) int {
	offset := t.Starts[min(n.Line, len(t.Starts))-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRune(t.Source[offset:])
		offset += size
	}
	return offset
}

// Position returns the line and the column of a byte, both from 1.
func (t *Text) Position(offset int) (line, column int) {
	line = sort.SearchInts(t.Starts, offset+1)
	return line, utf8.RuneCount(t.Source[t.Starts[line-1]:offset]) + 1
}

// newline returns the line break that the text uses.
func (t *Text) newline() string { return cmp.Or(string(usualBreak.Find(t.Source)), "\n") }

var usualBreak = regexp.MustCompile(`\r\n?|\n`)

package config

import (
	"bytes"
	"regexp"
	"sort"
	"sync"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// lineBreak is whatever the YAML library counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// A text converts between the YAML library's positions and byte offsets.
type text struct {
	source []byte
	starts []int // of each line
}

func indexText(source []byte) *text {
	t := &text{source: source, starts: []int{0}}
	if bytes.HasPrefix(source, []byte(byteOrderMark)) {
		t.starts[0] = len(byteOrderMark)
	}
	for _, match := range lineBreak.FindAllIndex(source, -1) {
		t.starts = append(t.starts, match[1])
	}
	return t
}

// line returns a line with its line break.
func (t *text) line(number int) []byte {
	if number == len(t.starts) {
		return t.source[t.starts[number-1]:]
	}
	return t.source[t.starts[number-1]:t.starts[number]]
}

func (t *text) offset(p position) int {
	offset := t.starts[p.line-1]
	for range p.column - 1 {
		_, size := utf8.DecodeRune(t.source[offset:])
		offset += size
	}
	return offset
}

func (t *text) position(offset int) position {
	line := sort.SearchInts(t.starts, offset+1)
	return position{line, utf8.RuneCount(t.source[t.starts[line-1]:offset]) + 1}
}

// lazyRegexp is for patterns with long counted repeats, each of which would add milliseconds to every start.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

package ui

import (
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// widthOf returns the columns of a terminal, and 0 for a pipe or a file.
func widthOf(w io.Writer) int {
	if file, ok := w.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return width
		}
	}
	return 0
}

// unbreakable is a word with the space before it. A command counts as one word, since half of one could be pasted and run.
var unbreakable = regexp.MustCompile(" *(?:[^ `]*`[^`]*`[^ ]*|kubectl (?:[^ ,;]|,[^ ]| [^ ])*[^ ]*|[^ ]+)")

// wrap breaks a line between words, and indents the rest. A width of 0 leaves it whole. Mask first: a secret may have spaces.
func wrap(line string, width, indent int) []string {
	if width == 0 || utf8.RuneCountInString(line) <= width {
		return []string{line}
	}
	var lines []string
	current := ""
	for _, word := range unbreakable.FindAllString(line, -1) {
		if used := utf8.RuneCountInString(current); used > indent && used+utf8.RuneCountInString(word) > width {
			lines = append(lines, current)
			current, word = strings.Repeat(" ", indent), strings.TrimLeft(word, " ")
		}
		current += word
	}
	return append(lines, current)
}

// wrapText wraps each line of a message, with the rest set in a little further than the line itself.
func wrapText(text string, width int) string {
	var lines []string
	for line := range strings.SplitSeq(text, "\n") {
		lines = append(lines, wrap(line, width, len(line)-len(strings.TrimLeft(line, " "))+2)...)
	}
	return strings.Join(lines, "\n")
}

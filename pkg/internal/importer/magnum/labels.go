package magnum

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/google/shlex"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// keyPattern takes a millisecond to compile, which is put off until it is needed.
const keyPattern = `([a-z][a-z0-9_.-]{0,254})[ \t]*=`

var (
	// labelStart ends the value before it, so a comma that no key follows is part of a value.
	labelStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^|[,;])[ \t]*` + keyPattern) })
	labelList  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(#.*\n\s*)*["']?` + keyPattern) })
	command    = regexp.MustCompile(`^\s*(#.*\n\s*)*(openstack\s(?s:.*))?--labels[\s=]`)
	continued  = regexp.MustCompile(`\\[ \t]*\n`)
	comment    = regexp.MustCompile(`(^|\s)#.*`)
)

type label struct {
	key  string
	line int
	// parts are joined by commas, as Magnum's client does with a key that is repeated.
	parts []string
}

func plainText(content []byte) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(content), "\ufeff"))
}

// readLabels reads key=value lists, bare or in a command. Others are the command's other options.
func readLabels(text string) (labels []*label, others []string, err error) {
	lines, isCommand := strings.Split(text, "\n"), command.MatchString(text)
	if isCommand {
		if lines, others, err = labelArguments(text); err != nil {
			return nil, nil, err
		}
	}
	var last *label
	byKey, open := map[string]*label{}, false
	for i, line := range lines {
		number := 1
		if !isCommand {
			number, line = i+1, comment.ReplaceAllString(line, "")
		}
		line = unquote(line)
		if line == "" {
			continue
		}
		starts := append(labelStart().FindAllStringSubmatchIndex(line, -1), []int{len(line)})
		if rest := cleanValue(line[:starts[0][0]]); rest != "" {
			if !open || last == nil {
				return nil, nil, hint.With(fmt.Errorf("line %d is not key=value", number), "write labels as in kube_tag=v1.34.3,boot_volume_size=40")
			}
			last.parts = append(last.parts, rest)
		}
		for j, start := range starts[:len(starts)-1] {
			key := line[start[2]:start[3]]
			last = byKey[key]
			if last == nil {
				last = &label{key: key, line: number}
				byKey[key], labels = last, append(labels, last)
			}
			last.parts = append(last.parts, cleanValue(line[start[1]:starts[j+1][0]]))
		}
		open = strings.HasSuffix(line, ",")
	}
	return labels, others, nil
}

func labelArguments(text string) (lists, others []string, err error) {
	words, err := shlex.Split(continued.ReplaceAllString(text, ""))
	if err != nil {
		return nil, nil, hint.With(errors.New("the command ends inside quotes"), "close them")
	}
	for i, word := range words {
		switch option, value, _ := strings.Cut(word, "="); {
		case option == "--labels":
			lists = append(lists, value)
		case strings.HasPrefix(option, "--"):
			others = append(others, option)
		case i > 0 && words[i-1] == "--labels" || labelList().MatchString(word):
			lists = append(lists, word)
		}
	}
	return lists, others, nil
}

func cleanValue(text string) string { return unquote(strings.TrimRight(text, ", \t")) }

func unquote(text string) string {
	text = strings.TrimSpace(text)
	if n := len(text); n >= 2 && (text[0] == '"' || text[0] == '\'') && text[n-1] == text[0] {
		return strings.TrimSpace(text[1 : n-1])
	}
	return text
}

// asYAML returns a mapping with each label on the line that it had, so that messages point there.
func asYAML(labels []*label) string {
	var text strings.Builder
	line := 1
	for _, l := range labels {
		text.WriteString(strings.Repeat("\n", l.line-line) + strconv.Quote(l.key) + ": " + strconv.QuoteToASCII(strings.Join(l.parts, ",")) + ", ")
		line = l.line
	}
	return "{" + text.String() + "}"
}

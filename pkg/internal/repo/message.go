package repo

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// A Trailer is a "Key: Value" line at the end of a commit message.
type Trailer struct{ Key, Value string }

var (
	trailerKey  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	trailerLine = regexp.MustCompile(`^([A-Za-z0-9-]+) *:(.*)$`)
	// endOfMessage matches the lines at which git stops looking for trailers.
	endOfMessage = regexp.MustCompile(`^(---|\S+ -+ >8 -)`)
)

// message lays out the commit message. A line of text that git would take for a trailer,
// or for the end of the message, is indented by a space.
func (c Change) message() (string, error) {
	subject := oneLine(c.Subject)
	if subject == "" {
		return "", errors.New("a commit needs a subject")
	}
	if endOfMessage.MatchString(subject) {
		subject = " " + subject
	}
	var body, trailers []string
	for line := range strings.SplitSeq(strings.Join(c.Body, "\n"), "\n") {
		line = oneLine(line)
		if trailerLine.MatchString(line) || endOfMessage.MatchString(line) || strings.HasPrefix(line, "(cherry picked") {
			line = " " + line
		}
		body = append(body, line)
	}
	for _, t := range c.Trailers {
		if !trailerKey.MatchString(t.Key) {
			return "", fmt.Errorf("%q is not the name of a trailer", t.Key)
		}
		trailers = append(trailers, t.Key+": "+oneLine(t.Value))
	}
	message := subject + "\n"
	for _, lines := range [][]string{body, trailers} {
		if paragraph := strings.Trim(strings.Join(lines, "\n"), "\n"); paragraph != "" {
			message += "\n" + paragraph + "\n"
		}
	}
	return message, nil
}

// oneLine turns line breaks and terminal controls into spaces.
func oneLine(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, text))
}

// parseMessage takes the last paragraph as trailers if it holds nothing else.
func parseMessage(message string) (subject string, body []string, trailers map[string]string) {
	paragraphs := strings.Split(strings.TrimRight(message, "\n"), "\n\n")
	subject, paragraphs = oneLine(paragraphs[0]), paragraphs[1:]
	if last := len(paragraphs) - 1; last >= 0 {
		trailers = parseTrailers(paragraphs[last])
		if trailers != nil {
			paragraphs = paragraphs[:last]
		}
	}
	for line := range strings.Lines(strings.Join(paragraphs, "\n\n")) {
		body = append(body, oneLine(line))
	}
	return subject, body, trailers
}

func parseTrailers(paragraph string) map[string]string {
	trailers := map[string]string{}
	for line := range strings.SplitSeq(paragraph, "\n") {
		if strings.HasPrefix(line, "(cherry picked") {
			continue
		}
		match := trailerLine.FindStringSubmatch(line)
		if match == nil {
			return nil
		}
		trailers[match[1]] = oneLine(match[2])
	}
	return trailers
}

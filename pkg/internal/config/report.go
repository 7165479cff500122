package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// maxErrors keeps a file that is nothing but mistakes from filling the terminal and the memory.
const maxErrors = 1000

// A problem is one error or warning. Its text reads "cause; remedy".
type problem struct {
	position position
	path     string
	text     string
}

func (p problem) Error() string {
	if p.path == "" {
		return fmt.Sprintf("%s: %s", p.position, p.text)
	}
	return fmt.Sprintf("%s: %s: %s", p.position, p.path, p.text)
}

// A report gathers what is wrong with one file.
type report struct {
	errors   []problem
	warnings []problem
	refusals []problem
	omitted  int
}

// fail records the first error of a place. Later ones, there or below, only follow from it.
func (r *report) fail(at *place, format string, args ...any) {
	if !at.spoiled() {
		at.faulted = true
		r.note(at.position, at, format, args...)
	}
}

// note records an error that leaves the place's contents worth checking.
func (r *report) note(where position, at *place, format string, args ...any) {
	if len(r.errors) == maxErrors {
		r.omitted++
		return
	}
	r.errors = append(r.errors, problem{where, at.path(), fmt.Sprintf(format, args...)})
}

func (r *report) warn(at *place, format string, args ...any) {
	r.warnings = append(r.warnings, problem{at.position, at.path(), fmt.Sprintf(format, args...)})
}

// refuse records what an earlier release took, and what may no longer be applied. Such a file must still open.
func (r *report) refuse(at *place, format string, args ...any) {
	if !at.spoiled() {
		r.refusals = append(r.refusals, problem{at.position, at.path(), fmt.Sprintf(format, args...)})
	}
}

// require reports whether at is usable, and records an error if it is missing.
func (r *report) require(at *place, example string) bool {
	if !at.present {
		r.fail(at, "is required; add it, as in `%s: %s`", at.name, example)
	}
	return at.usable()
}

// forbid records an error if the file gives a value here.
func (r *report) forbid(at *place, format string, args ...any) {
	if at.present {
		r.fail(at, format, args...)
	}
}

// within records an error if the file gives a number outside the range.
func (r *report) within(at *place, value, low, high int) {
	if at.usable() && (value < low || value > high) {
		r.fail(at, "%d is out of range; use %d to %d", value, low, high)
	}
}

// atMost records an error if a list is too long.
func (r *report) atMost(list *place, length, limit int) {
	if length > limit {
		r.fail(list, "%d items are over the limit of %d; remove some", length, limit)
	}
}

// byDefault gives a key that the file leaves out its default.
func byDefault[T any](at *place, value *T, standard T) {
	if !at.present {
		*value = standard
	}
}

// oneOf returns the choice that value spells in any case, or records an error.
func oneOf[T ~string](r *report, at *place, value T, choices ...T) T {
	names := make([]string, len(choices))
	for i, choice := range choices {
		if strings.EqualFold(string(value), string(choice)) {
			return choice
		}
		names[i] = string(choice)
	}
	r.fail(at, "%s is not allowed here; use one of: %s", quote(string(value)), strings.Join(names, ", "))
	return value
}

// choice is oneOf with the first choice as the default.
func choice[T ~string](r *report, at *place, value T, choices ...T) T {
	if !at.present {
		return choices[0]
	}
	return oneOf(r, at, value, choices...)
}

func (r *report) err() error {
	lines := inFileOrder(slices.Concat(r.errors, r.refusals))
	if r.omitted > 0 {
		lines = append(lines, fmt.Sprintf("%s: %d more errors; fix these first", FileName, r.omitted))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func inFileOrder(problems []problem) []string {
	slices.SortStableFunc(problems, func(a, b problem) int { return a.position.compare(b.position) })
	var lines []string
	for _, p := range problems {
		lines = append(lines, p.Error())
	}
	return slices.Compact(lines)
}

// showable reports whether text is short and plain. Anything else may be a piece of a patch that
// slipped out of its indentation, and patches hold secrets.
func showable(text string) bool {
	return len(text) <= 80 && !strings.Contains(text, ": ") &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
}

// quote returns a value as a message may show it.
func quote(value string) string {
	if !showable(value) {
		return "the value"
	}
	return strconv.Quote(value)
}

// Package hint gives errors their remedy.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	cause  error
	remedy string
}

func (e hinted) Error() string { return e.cause.Error() + "\nhint: " + e.remedy }
func (e hinted) Hint() string  { return e.remedy }
func (e hinted) Unwrap() error { return e.cause }

// With adds the remedy to an error, on a line of its own.
func With(cause error, format string, args ...any) error {
	return hinted{cause, fmt.Sprintf(format, args...)}
}

// Has reports whether an error says what to do, so that a caller adds no vaguer remedy.
func Has(err error) bool {
	var found interface{ Hint() string }
	return errors.As(err, &found) && found.Hint() != ""
}

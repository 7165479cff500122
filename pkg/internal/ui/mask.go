// Package ui writes what the user reads: plans, progress and tables, with secrets masked.
package ui

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// minSecretLength keeps a trivial value, such as "1", from blotting out the text around it.
const minSecretLength = 6

// A Masker hides secret values. It is safe for concurrent use.
type Masker struct {
	mu       sync.Mutex
	secrets  []string
	replacer *strings.Replacer
}

// Hide adds values to mask.
func (m *Masker) Hide(values ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		if len(value) >= minSecretLength {
			// Errors and JSON show it in quotes, with escapes.
			quoted := strconv.Quote(value)
			inJSON, _ := json.Marshal(value)
			m.secrets = append(m.secrets, value, quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]), base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	// The longest first, since one secret may be part of another.
	slices.SortFunc(m.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	m.secrets = slices.Compact(m.secrets)
	var pairs []string
	for _, secret := range m.secrets {
		pairs = append(pairs, secret, "******")
	}
	m.replacer = strings.NewReplacer(pairs...)
}

// Mask returns text without the secrets.
func (m *Masker) Mask(text string) string {
	m.mu.Lock()
	replacer := m.replacer
	m.mu.Unlock()
	if replacer == nil {
		return text
	}
	return replacer.Replace(text)
}

// Writer masks each write to w, so a secret must not be split over two.
func (m *Masker) Writer(w io.Writer) io.Writer { return maskedWriter{m, w} }

type maskedWriter struct {
	masker *Masker
	w      io.Writer
}

func (w maskedWriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.w, w.masker.Mask(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

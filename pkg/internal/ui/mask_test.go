package ui

import (
	"fmt"
	"testing"
)

func TestMask(t *testing.T) {
	for _, tt := range []struct {
		name       string
		secrets    []string
		text, want string
	}{
		{"no secrets", nil, "hunter2", "hunter2"},
		{"every time", []string{"hunter2"}, "a=hunter2&b=hunter2", "a=******&b=******"},
		{"one begins another", []string{"abcdef", "abcdef.0123456789"}, "abcdef.0123456789 abcdef", "****** ******"},
		{"trivial values", []string{"", "1", "true"}, "1 is true", "1 is true"},
		{"quoted", []string{`pass"&word`}, `"pass\"&word" "pass\"\u0026word"`, `"******" "******"`},
		{"no patterns", []string{"a.*b$1"}, "axxb a.*b$1", "axxb ******"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var m Masker
			for _, secret := range tt.secrets {
				m.Hide(secret)
			}
			expectText(t, m.Mask(tt.text), tt.want)
		})
	}
}

func TestMessagesAreMaskedAndDataIsNot(t *testing.T) {
	const secret = "hunter2"
	c, stdout, stderr := newTestConsole()
	c.Hide(secret)
	c.Result(secret)
	c.Note(secret)
	c.Warn(secret)
	c.Progress("node", secret)
	if n, err := fmt.Fprintln(c.Out, secret); n != len(secret)+1 || err != nil {
		t.Errorf("wrote %d bytes: %v", n, err)
	}
	expectText(t, stdout.String(), "hunter2\nhunter2\n")
	expectText(t, stderr.String(), "******\nWarning: ******\nnode: ******\n")
}

package ui

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"
)

// A sheet is a list of names and values, as kubectl describe prints it.
type sheet struct {
	rows   []row
	column int
}

type row struct{ name, value string }

// put adds a name with its values below one another.
func (s *sheet) put(name string, values ...string) {
	if len(values) == 0 {
		values = []string{""}
	}
	name += ":  "
	s.column = max(s.column, len(name))
	for _, value := range values {
		s.rows, name = append(s.rows, row{name, value}), ""
	}
}

func (c *Console) showSheet(s *sheet) error {
	var lines []string
	for _, r := range s.rows {
		// Anyone in the cluster may write an event, and so could send the terminal commands.
		value := cmp.Or(c.aimed(printers.EscapeTerminal(strings.Join(strings.Fields(r.value), " "))), "<none>")
		lines = append(lines, wrap(fmt.Sprintf("%-*s%s", s.column, r.name, value), c.outWidth, s.column+2)...)
	}
	_, err := io.WriteString(c.Out, strings.Join(lines, "\n")+"\n")
	return err
}

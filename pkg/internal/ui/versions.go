package ui

import (
	"fmt"
	"io"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// ShowVersions prints the newer versions, and the path to the newest.
func (c *Console) ShowVersions(v api.Versions) error {
	table := printers.GetNewTabWriter(c.Out)
	fmt.Fprintln(table, "COMPONENT\tCURRENT\tNEWER\tPOSSIBLE NOW")
	versionRows(table, "Talos", v.Talos)
	versionRows(table, "Kubernetes", v.Kubernetes)
	if len(v.Path) > 0 {
		fmt.Fprintln(table, "\nThe path to the newest, with one apply for each step:")
	}
	for i, step := range v.Path {
		fmt.Fprintf(table, "  %d. %s: %s%s\n", i+1, step.Key, step.Version, either(strings.Count(string(step.Version), ".") == 1, ".x", ""))
	}
	return table.Flush()
}

func versionRows(table io.Writer, component string, v api.NewerVersions) {
	for _, next := range v.Next {
		fmt.Fprintf(table, "%s\t%s\t%s\tyes\n", component, v.Current, next)
	}
	for _, blocked := range v.Blocked {
		fmt.Fprintf(table, "%s\t%s\t%s\tno: %s\n", component, v.Current, blocked.Version, blocked.Reason)
	}
	if len(v.Next)+len(v.Blocked) == 0 {
		fmt.Fprintf(table, "%s\t%s\t<none>\t-\n", component, v.Current)
	}
}

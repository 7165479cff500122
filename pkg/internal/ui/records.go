package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const minuteLayout = "2006-01-02 15:04"

// ShowBackups prints backups, with the times in the zone of now.
func (c *Console) ShowBackups(backups []api.Backup, now time.Time) error {
	table := printers.GetNewTabWriter(c.Out)
	fmt.Fprintln(table, "TIME\tAGE\tSIZE\tKIND\tPLACE")
	for _, b := range backups {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", b.Time.In(now.Location()).Format(minuteLayout), duration.HumanDuration(now.Sub(b.Time)),
			bytesText(b.Size), b.Kind, printers.EscapeTerminal(b.File))
	}
	return table.Flush()
}

// ShowHistory prints a cluster's runs, with the times in a zone.
func (c *Console) ShowHistory(cluster string, entries []api.HistoryEntry, zone *time.Location) error {
	if len(entries) == 0 {
		c.Note("No history found.")
		return nil
	}
	table := printers.GetNewTabWriter(c.Out)
	fmt.Fprintln(table, "COMMIT\tWHEN\tWHO\tRESULT\tWHAT")
	for _, e := range entries {
		what := strings.TrimSuffix(strings.TrimPrefix(e.Subject, cluster+": "), " ["+string(e.Result)+"]")
		fmt.Fprintf(table, "%.7s\t%s\t%s\t%s\t%s\n", e.Commit, e.Time.In(zone).Format(minuteLayout), e.Author, cmp.Or(e.Result, "-"), what+motive(e)+failure(e))
	}
	return table.Flush()
}

func motive(e api.HistoryEntry) string {
	return either(firstLine(e.Message) == "", "", ": "+firstLine(e.Message))
}

func failure(e api.HistoryEntry) string {
	return either(e.Error == "", "", "; stopped by "+printers.EscapeTerminal(e.Error))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func bytesText(size int64) string {
	value, units := float64(size), []string{"B", "Ki", "Mi", "Gi", "Ti"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0") + units[0]
}

package ui

import (
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// escapeMarkdown keeps text from turning into markup, a table cell or a mention.
var escapeMarkdown = strings.NewReplacer(
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`,
	"<", "&lt;", "&", "&amp;", "@", "@<!-- -->", "\n", " ",
).Replace

// Markdown returns a plan as a comment for a pull request.
func (c *Console) Markdown(p api.Plan, context string) string {
	var out strings.Builder
	title := "Plan for " + p.Cluster
	if p.Outage != nil {
		title = escapeMarkdown(outageTitle(p))
	}
	fmt.Fprintf(&out, "### %s (%s)\n\n", title, escapeMarkdown(context))
	switch {
	case p.Outage != nil:
		for _, fact := range outageFacts(p) {
			fmt.Fprintf(&out, "- %s\n", escapeMarkdown(fact))
		}
	case len(p.Steps) == 0:
		out.WriteString("No changes.\n")
	default:
		out.WriteString("| Action | Node | Pool | Details |\n| --- | --- | --- | --- |\n")
	}
	for _, step := range p.Steps {
		action := string(step.Action)
		if step.Action != api.Create && step.Action != api.Update {
			action = "**" + action + "**"
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", action, escapeMarkdown(step.Node), escapeMarkdown(step.Pool), escapeMarkdown(step.Reason))
	}
	list := func(title string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&out, "\n**%s**\n\n", title)
		}
		for _, item := range items {
			fmt.Fprintf(&out, "- %s\n", escapeMarkdown(c.aimed(item)))
		}
	}
	list("Refused", p.Refusals)
	out.WriteString(strandedMarkdown(p.Stranded))
	list("Warnings", p.Warnings)
	return out.String()
}

// MarkdownFailure stands in for the plan of a cluster, so that a reviewer does not take its absence for no changes.
func (c *Console) MarkdownFailure(cluster, why string) string {
	return fmt.Sprintf("### Plan for %s\n\n**Failed:** %s", escapeMarkdown(cluster), escapeMarkdown(c.aimed(why)))
}

package ui

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestMarkdownKeepsTextAsText(t *testing.T) {
	c, _, _ := newTestConsole()
	got := c.Markdown(api.Plan{
		Cluster:  "prod",
		Steps:    []api.Step{{Action: api.Remove, Pool: "gpu", Node: "prod-gpu-01", Reason: "a|b\n<img> [x](y)"}},
		Refusals: []string{"ask @everyone about `this`"},
	}, "from the snapshot")
	const want = "### Plan for prod (from the snapshot)\n\n| Action | Node | Pool | Details |\n| --- | --- | --- | --- |\n" +
		"| **remove** | prod-gpu-01 | gpu | a\\|b &lt;img> \\[x\\](y) |\n\n**Refused**\n\n- ask @<!-- -->everyone about \\`this\\`\n"
	expectText(t, got, want)
}

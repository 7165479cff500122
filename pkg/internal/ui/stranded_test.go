package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
)

func TestManyStrandedPodsAreCounted(t *testing.T) {
	p := api.Plan{Cluster: "lab", Steps: []api.Step{{Action: api.Remove, Node: "lab-w-01"}}}
	for i := range 23 {
		p.Stranded = append(p.Stranded, api.StrandedPod{Namespace: "shop", Pod: fmt.Sprint("web-", i), Node: "lab-w-01", Reason: "fits on no node"})
	}
	streams, _, out, _ := genericiooptions.NewTestIOStreams()
	console := ui.NewConsole(streams)
	console.ShowPlan(p, "")
	for _, text := range []string{out.String(), console.Markdown(p, "")} {
		if strings.Count(text, "shop/web-") != 20 || !strings.Contains(text, "and 3 more") {
			t.Errorf("want 20 pods and a count of the rest:\n%s", text)
		}
	}
}

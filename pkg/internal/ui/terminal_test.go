package ui

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestOnlyATerminalGetsWrappedFoldedAndSummedUp(t *testing.T) {
	p := api.Plan{Cluster: "prod"}
	for _, n := range []int{101, 100, 99, 7} {
		node := fmt.Sprintf("prod-gpu-%02d", n)
		p.Steps = append(p.Steps, api.Step{Action: api.Remove, Pool: "gpu", Node: node, Reason: "drain and delete"})
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s is silent at 192.0.2.%d; run kubectl pools replace %[1]s, or wait", node, n))
	}
	p.Warnings = append(p.Warnings, "the password that the proxy refuses is correct horse battery")
	for _, node := range []string{"rack-a", "rack-b"} {
		p.Steps = append(p.Steps, api.Step{Action: api.Create, Pool: "rack", Node: node, Reason: "at " + node + ", erasing /dev/sda (240 GB, serial S1)"})
	}
	for name, width := range map[string]int{"terminal": 60, "pipe": 0} {
		c, stdout, stderr := newTestConsole()
		c.outWidth, c.errWidth = width, width
		c.Hide("correct horse battery")
		c.ShowPlan(p, "")
		c.Recap()
		expectGolden(t, stdout.String()+"--- standard error\n"+stderr.String(), "plan-"+name)
	}
}

func TestFoldKeepsOtherCausesApart(t *testing.T) {
	got := fold([]string{"a: disk 20 -> 10", "b: disk 20 -> 10", "c: disk 30 -> 10", "rack: disk 20 -> 10"})
	expectText(t, strings.Join(got, "\n"), "a: disk 20 -> 10\n    likewise: b, rack\nc: disk 30 -> 10")
}

func TestWrapLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.SampledFrom([]string{"kubectl", "a", "`", "`b", "c`,", ";", "", "±", "x,y", "longer-word"})).Draw(t, "words")
		line := strings.Join(words, " ")
		got := strings.Join(wrap(line, rapid.IntRange(1, 40).Draw(t, "width"), 2), " ")
		if strings.Join(strings.Fields(got), " ") != strings.Join(strings.Fields(line), " ") {
			t.Fatalf("%q became %q", line, got)
		}
	})
}

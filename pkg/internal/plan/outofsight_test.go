package plan_test

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

func TestAClusterThatTheProviderDoesNotShowIsNotCalledDestroyed(t *testing.T) {
	for alive, refusal := range map[bool]string{true: "yet these run: w-01", false: ""} {
		w := healthy(1, 1)
		w.node("w-01").Alive = alive
		in := w.observe()
		in.Observed.Machines, in.Request = nil, plan.Destroy{}
		expect(t, "refusals", plan.Make(in, nil, plan.Findings{}).Refusals, refusal)
	}
}

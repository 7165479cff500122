package plan

import (
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func TestEffects(t *testing.T) {
	for _, tt := range []struct {
		name string
		step Step
		want Effect
		asks bool
	}{
		{"a new machine", Step{Work: Join}, Reversible, false},
		{"an install on a listed machine", Step{Work: Join, Want: cluster.Resolved{Erases: true}}, Erases, true},
		{"a change in place", Step{Work: Adjust}, Reversible, false},
		{"a Kubernetes upgrade", Step{Work: Adjust, Step: api.Step{Action: api.Upgrade}}, Irreversible, true},
		{"the end of CoreDNS", Step{Work: SyncManifests, RemoveCoreDNS: true}, Irreversible, true},
		{"an adoption", Step{Work: TakeOver}, Irreversible, true},
		{"a reboot", Step{Work: Restart}, Restarts, true},
		{"a replacement", Step{Work: Rebuild}, Deletes, true},
		{"a removal", Step{Work: Leave}, Deletes, true},
		{"a deletion without a drain", Step{Work: Discard}, Deletes, true},
		{"no work", Step{}, 0, true},
		{"work that declares nothing", Step{Work: ShutDown + 1}, 0, true},
		{"new keys", Step{Work: Adjust, Phase: cluster.Accepting}, Irreversible, true},
		{"the next phase", Step{Work: Advance}, Irreversible, true},
		{"a live migration", Step{Work: Migrate, Want: cluster.Resolved{Move: &cluster.Migration{Live: true}}}, Reversible, false},
		{"another migration", Step{Work: Migrate, Want: cluster.Resolved{Move: &cluster.Migration{}}}, Restarts, true},
		{"a shutdown", Step{Work: ShutDown}, Stops, true},
	} {
		p := Plan{Waves: [][]Step{{tt.step}}}
		if got := tt.step.Effect(); got != tt.want || p.NeedsConsent() != tt.asks {
			t.Errorf("%s has effect %d and asks: %t; want %d and %t", tt.name, got, p.NeedsConsent(), tt.want, tt.asks)
		}
	}
}

package plan

import (
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// sharedSubject stands for the node in a step that concerns what all machines share.
const sharedSubject = "network"

// mendShared gives the provider's drift a step, so that it shows in the plan and in the history.
func mendShared(b *builder) {
	drift := strings.Join(b.Observed.Drift, "; ")
	switch {
	case drift == "":
	case b.Scope.MembershipOnly || len(b.Scope.Pools) > 0:
		b.warn("pending until kubectl pools apply, or until a machine is made: %s", drift)
	default:
		b.wave(Step{Step: api.Step{Action: api.Update, Node: sharedSubject, Reason: drift}, Work: Share, Settings: &api.Pool{}})
	}
}

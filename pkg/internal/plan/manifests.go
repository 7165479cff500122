package plan

import (
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func (b *builder) noteManifests(seat Seat) {
	if b.findings.Configs[seat.Name].Manifests {
		b.plan.Operation.Manifests = true
	}
}

func (b *builder) syncManifests() {
	members := b.roster[0].Members
	i := slices.IndexFunc(members, b.inService)
	if b.plan.Operation.Manifests && i >= 0 && b.mayChange(members[i], api.Update) {
		b.wave(b.step(members[i], api.Update, SyncManifests, "bring kube-proxy, CoreDNS and the other bootstrap manifests up to date"))
	}
}

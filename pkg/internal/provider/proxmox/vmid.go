package proxmox

import (
	"context"
	"fmt"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const widenRange = "widen proxmox.vmid_range"

// freeID is for whoever has the turn "next id".
func (p *Provider) freeID(ctx context.Context) (int64, error) {
	ids := p.settings.VMIDRange
	if ids == (api.IDRange{}) {
		var id scalar
		err := p.api.get(ctx, "/cluster/nextid", &id)
		return id.int(), err
	}
	// Only the first look starts from the bottom, and needs a listing to pass over most ids.
	listed := &listing{}
	if p.lastID == 0 {
		var err error
		if listed, err = p.list(ctx); err != nil {
			return 0, err
		}
	}
	for range ids.Last - ids.First + 1 {
		if p.lastID++; p.lastID < ids.First || p.lastID > ids.Last {
			p.lastID = ids.First
		}
		if _, seen := listed.withID(p.lastID); seen {
			continue
		}
		if taken, err := p.isTaken(ctx, p.lastID); !taken {
			return p.lastID, err
		}
	}
	return 0, hint.With(fmt.Errorf("all ids in %s are taken", ids), widenRange+", then run the same command")
}

// checkIDs says why the range is too small. A machine that is replaced leaves its id to the new one.
func (p *Provider) checkIDs(s *survey, want []cluster.Spec) []string {
	ids := p.settings.VMIDRange
	if ids == (api.IDRange{}) || s.listing == nil {
		return nil
	}
	needed := map[string]bool{}
	for _, spec := range want {
		if spec.Existing == nil {
			needed[spec.Name] = true
		}
	}
	free := ids.Last - ids.First + 1
	for _, guest := range s.listing.guests {
		replaced := guest.marked && guest.mark.Identity == p.owner.Identity && needed[guest.mark.Name()]
		if guest.id() >= ids.First && guest.id() <= ids.Last && !replaced {
			free--
		}
	}
	if free >= int64(len(needed)) {
		return nil
	}
	return []string{fmt.Sprintf("proxmox.vmid_range: %s has %d free ids, and the new machines need %d\nhint: %s", ids, free, len(needed), widenRange)}
}

package proxmox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Prune implements provider.Provider.
func (p *Provider) Prune(ctx context.Context, keep []cluster.Resolved) error {
	p.seeding.Lock()
	s, err := p.survey(ctx, nil)
	p.seeding.Unlock()
	if err != nil {
		return err
	}
	return errors.Join(p.deleteSeeds(ctx, s.leftovers(p.owner.Identity)), p.pruneImages(ctx, s, keep), p.pruneSDN(ctx, keep))
}

// pruneImages deletes the cluster's images that no wanted machine has. A VM's disk is a full copy, so none
// depends on them. Those on an offline host wait for a later run.
func (p *Provider) pruneImages(ctx context.Context, s *survey, keep []cluster.Resolved) error {
	if len(keep) == 0 && len(s.vms)+len(s.unread) > 0 {
		return nil // nothing says which images these machines have
	}
	wanted := map[string]bool{}
	for _, m := range keep {
		wanted[p.imageVolume(m.Image)] = true
	}
	storage, seen := p.settings.ISOStorage, map[string]bool{}
	var deletes errgroup.Group
	for _, name := range slices.Sorted(maps.Keys(s.hosts)) {
		storages := placement(s.hosts[name].storages)
		location := storages.location(name, storage)
		if seen[location] || !storages[storage].Active.bool() || !storages[storage].holds("import") {
			continue
		}
		seen[location] = true
		deletes.Go(func() error {
			volumes, err := p.api.volumes(ctx, name, storage, "import")
			if isUnreachable(err) {
				return nil
			}
			for _, volume := range volumes {
				if err == nil && !wanted[volume] && strings.HasPrefix(volume, storage+":import/talos-") && strings.HasSuffix(volume, p.imageSuffix()) {
					err = p.deleteVolume(ctx, name, volume, "import")
				}
			}
			return err
		})
	}
	return deletes.Wait()
}

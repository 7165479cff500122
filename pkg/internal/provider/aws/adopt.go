package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// Find implements provider.Adopter. An instance goes by its Name tag.
func (p *Provider) Find(ctx context.Context, m cluster.Spec) (cluster.Machine, error) {
	c, err := p.client(ctx, "")
	if err != nil {
		return cluster.Machine{}, err
	}
	all, err := listInstances(ctx, c, filter("tag:"+keyName, m.Name))
	if err != nil {
		return cluster.Machine{}, err
	}
	all = slices.DeleteFunc(all, (*instance).isEnding)
	if len(all) != 1 {
		return cluster.Machine{}, hint.With(fmt.Errorf("%d instances in %s have the Name %s", len(all), p.settings.Region, m.Name), "give that Name tag to the one to adopt, and to no other")
	}
	i := all[0]
	if err := i.checkUnmarked(); err != nil {
		return cluster.Machine{}, err
	}
	i.tags = tagset.Merge(i.tags, tagset.OfMark(m.Mark))
	return p.describe(ctx, c, i)
}

func (i *instance) checkUnmarked() error {
	if i.tags[tagset.Identity] != "" {
		return hint.With(fmt.Errorf("instance %s carries the mark of the cluster %s already", i.id, i.tags[tagset.Cluster]), "if no cluster has it any more, remove its tags that begin with %s", tagset.Prefix)
	}
	return nil
}

// Adopt implements provider.Adopter.
func (p *Provider) Adopt(ctx context.Context, m cluster.Machine) error {
	c, err := p.client(ctx, "")
	if err != nil {
		return err
	}
	found, err := lookUp(ctx, c, listingDelay, idOf(m.Ref))
	if err != nil {
		return err
	}
	i := find(found, idOf(m.Ref))
	if i == nil || i.isEnding() {
		return hint.With(errGone, "run the same command again")
	}
	if mark, _ := i.tags.Mark(); mark == m.Mark {
		return nil
	}
	if err := i.checkUnmarked(); err != nil {
		return err
	}
	// The instance goes last: it is ours only once its parts are.
	if err := writeTags(ctx, c, tagset.OfMark(m.Mark), nil, i.parts()...); err != nil {
		return err
	}
	if err := writeTags(ctx, c, tagset.OfMark(m.Mark), nil, i.id); err != nil {
		return err
	}
	_, err = p.await(ctx, c, i.id, "show its mark", func(i *instance) bool { return i.tags.IsOf(p.owner) })
	return err
}

package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

type group = servergroups.ServerGroup

// policyOf returns "" if the pool's servers are in no group.
func (p *Provider) policyOf(pool *api.Pool) string {
	if policy := cmp.Or(pool.ServerGroupPolicy, p.settings.ServerGroupPolicy); policy != api.NoServerGroup {
		return policy
	}
	return ""
}

// groupName is the mark too, since a group has no metadata. A group's policy is fixed, so a new one takes a new group.
func (p *Provider) groupName(pool, policy string) string {
	return p.owner.Cluster + "-" + pool + "." + policy + p.groupSuffix()
}

func (p *Provider) groupSuffix() string { return "." + tagset.Prefix + p.owner.Identity }

// listGroups returns the cluster's. Nova caps this listing like any other, but gives no link to the next page.
func (p *Provider) listGroups(ctx context.Context, c *services) ([]group, error) {
	var all []group
	for {
		page, err := cloud.List(ctx, servergroups.List(c.nova, servergroups.ListOpts{Offset: len(all)}), servergroups.ExtractServerGroups)
		if err != nil {
			return nil, fmt.Errorf("list the server groups: %w", err)
		}
		if len(page) == 0 {
			return slices.DeleteFunc(all, func(g group) bool { return !strings.HasSuffix(g.Name, p.groupSuffix()) }), nil
		}
		all = append(all, page...)
	}
}

// findGroup returns the fullest of that name: a lost answer may have left an empty twin.
func findGroup(groups []group, name string) (found *group) {
	for i, g := range groups {
		if g.Name == name && (found == nil || len(g.Members) > len(found.Members)) {
			found = &groups[i]
		}
	}
	return found
}

// ensureGroup returns the id of the pool's group, or "" if it has none.
func (p *Provider) ensureGroup(ctx context.Context, c *services, pool *api.Pool) (string, error) {
	policy := p.policyOf(pool)
	if policy == "" {
		return "", nil
	}
	name := p.groupName(pool.Name, policy)
	return p.remember(ctx, "group "+name, func() (id string, err error) {
		err = cloud.Retry(ctx, func() error {
			groups, err := p.listGroups(ctx, c)
			g := findGroup(groups, name)
			if err == nil && g == nil {
				g, err = servergroups.Create(ctx, c.nova, servergroups.CreateOpts{Name: name, Policy: policy}).Extract()
			}
			if err == nil {
				id = g.ID
			}
			return err
		})
		if err != nil {
			return "", fmt.Errorf("create the server group of pool %s: %w", pool.Name, err)
		}
		return id, nil
	})
}

// pruneGroups deletes those with no member. The caller keeps creates out.
func (p *Provider) pruneGroups(ctx context.Context, c *services) error {
	groups, err := p.listGroups(ctx, c)
	for _, g := range groups {
		if len(g.Members) > 0 {
			continue
		}
		p.shared.Delete("group " + g.Name)
		if err := cloud.IgnoreNotFound(servergroups.Delete(ctx, c.nova, g.ID).ExtractErr()); err != nil {
			return fmt.Errorf("delete the server group %s: %w", g.Name, err)
		}
	}
	return err
}

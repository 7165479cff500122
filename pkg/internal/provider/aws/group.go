package aws

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/cenkalti/backoff/v5"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const groupNotFound = "InvalidGroup.NotFound"

func (p *Provider) groupDrift(vpc string, group types.SecurityGroup) (drift []string) {
	if group.GroupId == nil {
		return []string{"create the security group in " + vpc}
	}
	lacking, surplus := p.ruleWork(group)
	for _, o := range lacking {
		drift = append(drift, "allow "+o.String())
	}
	for _, o := range surplus {
		drift = append(drift, "no longer allow "+o.String())
	}
	if text := tagset.Retagged(p.cloudTags(nil), tagsOf(group.Tags)); text != "" {
		drift = append(drift, text+" of the security group")
	}
	return drift
}

func listGroups(ctx context.Context, c *ec2.Client, filters ...types.Filter) ([]types.SecurityGroup, error) {
	pages := ec2.NewDescribeSecurityGroupsPaginator(c, &ec2.DescribeSecurityGroupsInput{Filters: filters})
	return collect(ctx, "security groups", pages, func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
}

// groupName is unique in a VPC, so EC2 itself keeps a retry from making a second group.
func (p *Provider) groupName() string { return "pools-" + p.owner.Cluster + "-" + p.owner.Identity }

// listOurGroups returns them by VPC.
func (p *Provider) listOurGroups(ctx context.Context, c *ec2.Client) (map[string]types.SecurityGroup, error) {
	all, err := listGroups(ctx, c, p.ours(), filter("group-name", p.groupName()))
	return index(all, func(g types.SecurityGroup) *string { return g.VpcId }), err
}

// ensureGroup returns the id of our group in a VPC, which it makes and mends once in a run.
func (p *Provider) ensureGroup(ctx context.Context, c *ec2.Client, vpc string) (string, error) {
	release, err := p.turns.Take(ctx, vpc)
	if err != nil {
		return "", err
	}
	defer release()
	if id, mended := p.groups.Load(vpc); mended {
		return id.(string), nil
	}
	group, err := p.findOrCreateGroup(ctx, c, vpc)
	if err != nil {
		return "", err
	}
	id := aws.ToString(group.GroupId)
	lacking, surplus := p.ruleWork(group)
	// One at a time, since a call with a rule that is there already would add none of the others.
	for _, o := range lacking {
		input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id, IpPermissions: permissions([]provider.Opening{o})}
		if _, err := c.AuthorizeSecurityGroupIngress(ctx, input, outlasting(groupNotFound)); err != nil && code(err) != "InvalidPermission.Duplicate" {
			return "", explain(err, "allow %s in security group %s", o, id)
		}
	}
	if len(surplus) > 0 {
		_, err := c.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &id, IpPermissions: permissions(surplus)})
		if err != nil {
			return "", explain(err, "remove rules from security group %s", id)
		}
	}
	set, remove := tagsOf(group.Tags).Retag(p.cloudTags(nil))
	if err := writeTags(ctx, c, set, remove, id); err != nil {
		return "", err
	}
	p.groups.Store(vpc, id)
	return id, nil
}

func (p *Provider) findOrCreateGroup(ctx context.Context, c *ec2.Client, vpc string) (group types.SecurityGroup, err error) {
	marks := tagList(tagset.Merge(p.cloudTags(nil), tags{keyName: p.owner.Cluster, tagset.Cluster: p.owner.Cluster, tagset.Identity: p.owner.Identity}))
	err = wait.Retry(ctx, func() error {
		all, err := p.listOurGroups(ctx, c)
		if found, exists := all[vpc]; exists || err != nil {
			group = found
			return err
		}
		made, err := c.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: aws.String(p.groupName()), Description: aws.String("Nodes of the cluster " + p.owner.Cluster), VpcId: &vpc,
			TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: marks}},
		})
		if err == nil {
			group = types.SecurityGroup{GroupId: made.GroupId, Tags: marks}
		}
		return explain(err, "create security group %s in %s", p.groupName(), vpc)
	}, func(err error) bool { return code(err) == "InvalidGroup.Duplicate" }, backoff.NewConstantBackOff(pollInterval), backoff.WithMaxElapsedTime(lag))
	return group, err
}

// neededVPCs returns those that hold a machine, or are to.
func (p *Provider) neededVPCs(ctx context.Context, c *ec2.Client, want []cluster.Resolved) ([]string, error) {
	all, err := listInstances(ctx, c, p.ours())
	vpcs := vpcsOf(all)
	for _, m := range want {
		vpcs = append(vpcs, placementOf(m).vpc)
	}
	return distinct(vpcs), err
}

// Prepare implements provider.Provider.
func (p *Provider) Prepare(ctx context.Context, want []cluster.Resolved) error {
	c, err := p.client(ctx, "")
	if err != nil {
		return err
	}
	checked := map[string]bool{"": true}
	for _, m := range want {
		// A pool's credentials that do not work are better found before any node is drained.
		if name := m.Pool.Credentials; m.Existing == nil && !checked[name] {
			checked[name] = true
			own, err := p.client(ctx, name)
			if err == nil {
				_, err = listSubnets(ctx, own, placementOf(m).subnet)
			}
			if err != nil {
				return fmt.Errorf("credentials %s: %w", name, err)
			}
		}
	}
	vpcs, err := p.neededVPCs(ctx, c, want)
	if err != nil {
		return err
	}
	for _, vpc := range vpcs {
		p.groups.Delete(vpc)
		if _, err := p.ensureGroup(ctx, c, vpc); err != nil {
			return err
		}
	}
	return nil
}

// Prune implements provider.Provider. An instance takes its volumes and interface with it, which leaves only groups.
func (p *Provider) Prune(ctx context.Context, keep []cluster.Resolved) error {
	c, err := p.client(ctx, "")
	if err != nil {
		return err
	}
	needed, err := p.neededVPCs(ctx, c, keep)
	if err != nil {
		return err
	}
	all, err := p.listOurGroups(ctx, c)
	for vpc, group := range all {
		if err != nil || slices.Contains(needed, vpc) {
			continue
		}
		p.groups.Delete(vpc)
		// An interface outlives its instance for a moment.
		_, err = c.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: group.GroupId}, outlasting("DependencyViolation"))
		if code(err) == groupNotFound {
			err = nil
		}
		err = explain(err, "delete security group %s", aws.ToString(group.GroupId))
	}
	return err
}

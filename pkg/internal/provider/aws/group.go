package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/wait"
)

const (
	apiPort   = 6443
	talosPort = 50000
	// ruleMark describes our rules. Others in the group stay, such as those of a load balancer controller.
	ruleMark      = "kubectl-pools"
	groupNotFound = "InvalidGroup.NotFound"
	anyProtocol   = "-1"
)

var anywhere = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// An opening is the traffic that a rule lets in. Port 0 admits any.
type opening struct {
	protocol string
	port     int
	source   netip.Prefix
}

func (o opening) String() string {
	text := strings.Replace(o.protocol, anyProtocol, "all", 1)
	if o.port != 0 {
		text += fmt.Sprintf("/%d", o.port)
	}
	return text + " from " + o.source.String()
}

func permissions(openings []opening) (all []types.IpPermission) {
	for _, o := range openings {
		rule := types.IpPermission{IpProtocol: &o.protocol}
		if o.protocol != anyProtocol {
			port := aws.Int32(int32(cmp.Or(o.port, -1)))
			rule.FromPort, rule.ToPort = port, port
		}
		if source, mark := aws.String(o.source.String()), aws.String(ruleMark); o.source.Addr().Is4() {
			rule.IpRanges = []types.IpRange{{CidrIp: source, Description: mark}}
		} else {
			rule.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: source, Description: mark}}
		}
		all = append(all, rule)
	}
	return all
}

// openings returns what the group must let in, each once.
func (p *Provider) openings() (all []opening) {
	add := func(protocol string, port int, source netip.Prefix) {
		if o := (opening{protocol, port, source.Masked()}); !slices.Contains(all, o) {
			all = append(all, o)
		}
	}
	// This covers the nodes in any VPC, the pods' overlay between them, and a load balancer in the same network.
	add(anyProtocol, 0, p.cluster.Network.CIDR)
	rules := p.cluster.Security
	if len(rules) == 0 {
		// Both need a client certificate.
		add("tcp", apiPort, anywhere)
		add("tcp", talosPort, anywhere)
		return all
	}
	add("icmp", 0, anywhere)
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		for _, label := range slices.Sorted(maps.Keys(rules[name].Hosts)) {
			add(cmp.Or(rules[name].Protocol, "tcp"), rules[name].Port, rules[name].Hosts[label])
		}
	}
	return all
}

// ruleWork returns what a group lacks, and what it has of ours beyond that. A rule of someone else's counts: EC2 refuses its like.
func (p *Provider) ruleWork(group types.SecurityGroup) (lacking, surplus []opening) {
	wanted := p.openings()
	lacking = slices.Clone(wanted)
	for _, rule := range group.IpPermissions {
		port := aws.ToInt32(rule.FromPort)
		if port != aws.ToInt32(rule.ToPort) {
			continue
		}
		note := func(cidr, description *string) {
			source, _ := netip.ParsePrefix(aws.ToString(cidr))
			have := opening{aws.ToString(rule.IpProtocol), int(max(port, 0)), source}
			lacking = slices.DeleteFunc(lacking, func(o opening) bool { return o == have })
			if aws.ToString(description) == ruleMark && !slices.Contains(wanted, have) {
				surplus = append(surplus, have)
			}
		}
		for _, r := range rule.IpRanges {
			note(r.CidrIp, r.Description)
		}
		for _, r := range rule.Ipv6Ranges {
			note(r.CidrIpv6, r.Description)
		}
	}
	return lacking, surplus
}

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
		input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id, IpPermissions: permissions([]opening{o})}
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

func (p *Provider) findOrCreateGroup(ctx context.Context, c *ec2.Client, vpc string) (types.SecurityGroup, error) {
	marks := tagList(tagset.Merge(p.cloudTags(nil), tags{keyName: p.owner.Cluster, tagset.Cluster: p.owner.Cluster, tagset.Identity: p.owner.Identity}))
	for began := time.Now(); ; {
		all, err := p.listOurGroups(ctx, c)
		if group, found := all[vpc]; found || err != nil {
			return group, err
		}
		made, err := c.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: aws.String(p.groupName()), Description: aws.String("Nodes of the cluster " + p.owner.Cluster), VpcId: &vpc,
			TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: marks}},
		})
		if err == nil {
			return types.SecurityGroup{GroupId: made.GroupId, Tags: marks}, nil
		}
		if code(err) != "InvalidGroup.Duplicate" || time.Since(began) > lag {
			return types.SecurityGroup{}, explain(err, "create security group %s in %s", p.groupName(), vpc)
		}
		if err := wait.Pause(ctx, pollInterval); err != nil {
			return types.SecurityGroup{}, err
		}
	}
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
				_, err = listSubnets(ctx, own, m.Pool.SubnetID)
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

// Prune implements provider.Provider. An instance takes its volume and interface with it, which leaves only groups.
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

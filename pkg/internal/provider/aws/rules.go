package aws

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

const (
	// ruleMark describes our rules. Others in the group stay, such as those of a load balancer controller.
	ruleMark    = "kubectl-pools"
	anyProtocol = "-1"
)

func permissions(openings []provider.Opening) (all []types.IpPermission) {
	for _, o := range openings {
		rule := types.IpPermission{IpProtocol: aws.String(cmp.Or(o.Protocol, anyProtocol))}
		if o.Protocol != "" {
			port := aws.Int32(int32(cmp.Or(o.Port, -1)))
			rule.FromPort, rule.ToPort = port, port
		}
		if source, mark := aws.String(o.Source.String()), aws.String(ruleMark); o.Source.Addr().Is4() {
			rule.IpRanges = []types.IpRange{{CidrIp: source, Description: mark}}
		} else {
			rule.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: source, Description: mark}}
		}
		all = append(all, rule)
	}
	return all
}

// ruleWork returns what a group lacks, and what it has of ours beyond that. A rule of someone else's counts: EC2 refuses its like.
func (p *Provider) ruleWork(group types.SecurityGroup) (lacking, surplus []provider.Opening) {
	wanted := provider.Openings(p.cluster)
	lacking = slices.Clone(wanted)
	for _, rule := range group.IpPermissions {
		port := aws.ToInt32(rule.FromPort)
		if port != aws.ToInt32(rule.ToPort) {
			continue
		}
		note := func(cidr, description *string) {
			source, _ := netip.ParsePrefix(aws.ToString(cidr))
			have := provider.Opening{Protocol: strings.TrimPrefix(aws.ToString(rule.IpProtocol), anyProtocol), Port: int(max(port, 0)), Source: source}
			lacking = slices.DeleteFunc(lacking, func(o provider.Opening) bool { return o == have })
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

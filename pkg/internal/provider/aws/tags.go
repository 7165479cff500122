package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// Beside the mark, these tags say what EC2 does not.
const (
	keyName = "Name"
	// keyLaunch counts the instances that have had a name, for their client tokens.
	keyLaunch = tagset.Prefix + "launch"
	// keyKMS and keyIOPS hold what the root volume was asked to have. EC2 reports no alias, and fills in defaults.
	keyKMS  = tagset.Prefix + "kms_key"
	keyIOPS = tagset.Prefix + "iops"
	// keyGroups lists the security_group_ids that we set, so that other people's are left alone.
	keyGroups = tagset.Prefix + "groups"
	// keyTargetGroup holds the ARN of the group that we register the instance in, which cluster.yaml may cease to name.
	keyTargetGroup = tagset.Prefix + "target_group"
	// keyDisks is followed by a number, and lists the further disks that the instance was launched with.
	keyDisks = tagset.Prefix + "disks."
)

// throwaway is the value of tagset.Unfinished that stands for tagset.Throwaway, since EC2 may have no room for both.
const throwaway = "throwaway"

func (i *instance) hasThrowaway() bool {
	return i.tags[tagset.Throwaway] != "" || i.tags[tagset.Unfinished] == throwaway
}

// maxValue is the length of the longest value that EC2 takes.
const maxValue = 256

type tags = tagset.Set

func tagsOf(list []types.Tag) tags {
	t := tags{}
	for _, tag := range list {
		t[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return t
}

func tagList(t tags) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(t)) {
		list = append(list, types.Tag{Key: &key, Value: aws.String(t[key])})
	}
	return list
}

func (p *Provider) ours() types.Filter { return filter("tag:"+tagset.Identity, p.owner.Identity) }

func (p *Provider) cloudTags(pool tags) tags { return tagset.OfCloudTags(p.cluster.CloudTags, pool) }

// checkCloudTags refuses keys that cannot be listed under tagset.Managed. EC2's own limits are checked when the file is loaded.
func (p *Provider) checkCloudTags(pool *api.Pool) (reasons []string) {
	all := p.cloudTags(pool.CloudTags)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if strings.Contains(key, ",") {
			reasons = append(reasons, fmt.Sprintf("cloud_tags: a key cannot hold a comma; rename %q", key))
		}
	}
	if utf8.RuneCountInString(all[tagset.Managed]) > maxValue {
		reasons = append(reasons, fmt.Sprintf("cloud_tags: the keys of pool %s, joined by commas, have more than %d characters; use fewer or shorter ones", pool.Name, maxValue))
	}
	return reasons
}

// writeTags removes first: the list of keys is among what is set, and a killed run must forget none.
func writeTags(ctx context.Context, c *ec2.Client, set tags, remove []string, ids ...string) (err error) {
	if len(remove) > 0 {
		input := &ec2.DeleteTagsInput{Resources: ids}
		for _, key := range remove {
			input.Tags = append(input.Tags, types.Tag{Key: &key})
		}
		_, err = c.DeleteTags(ctx, input)
	}
	if err == nil && len(set) > 0 {
		_, err = c.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tagList(set)})
	}
	return explain(err, "tag %s", strings.Join(ids, ", "))
}

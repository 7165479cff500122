package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const (
	// launchesAtOnce stays below the burst of five calls that EC2 grants RunInstances.
	launchesAtOnce = 4
	// lag is how long EC2 is given to show what it has made.
	lag = 15 * time.Second
	// maxTokens bounds the search for a client token that is not spent.
	maxTokens = 1000
)

// clientToken is the same in every run, so that EC2 answers a repeated launch with the first one's instance.
func clientToken(m cluster.Mark, launch int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d/%d", m.Identity, m.Pool, m.Number, launch)))
}

func (i *instance) launchNumber() int {
	n, _ := strconv.Atoi(i.tags[keyLaunch])
	return n
}

// predecessors returns the live instance with that mark if there is one, and the number of the next launch.
func (p *Provider) predecessors(ctx context.Context, c *ec2.Client, m cluster.Mark) (live *instance, next int, err error) {
	all, err := listInstances(ctx, c, p.ours(), filter("tag:"+tagset.Pool, m.Pool), filter("tag:"+tagset.Number, strconv.Itoa(m.Number)))
	for _, i := range all {
		next = max(next, i.launchNumber()+1)
		if i.isEnding() || err != nil {
			continue
		}
		// The listing may not have heard of a delete.
		if i, err = p.ownInstance(ctx, c, i.id); errors.Is(err, errGone) {
			err = nil
		} else if err == nil && !i.isEnding() {
			return i, 0, nil
		}
	}
	return nil, next, err
}

// launch returns the id of the machine's instance, which an earlier call may have made. EC2 remembers a token for longer
// than it lists a terminated instance, so tokens are tried in order until one is not spent.
func (p *Provider) launch(ctx context.Context, c *ec2.Client, m cluster.Resolved, machineConfig []byte) (string, error) {
	live, first, err := p.predecessors(ctx, c, m.Mark)
	if err != nil {
		return "", err
	} else if live != nil {
		return live.id, nil
	}
	data := base64.StdEncoding.EncodeToString(machineConfig)
	group, err := p.ensureGroup(ctx, c, placementOf(m).vpc)
	if err != nil {
		return "", err
	}
	launcher, err := p.client(ctx, m.Pool.Credentials)
	if err != nil {
		return "", err
	}
	waited := false
	for n := first; n < first+maxTokens; n++ {
		release, err := p.turns.Share(ctx, "launch", launchesAtOnce)
		if err != nil {
			return "", err
		}
		made, err := launcher.RunInstances(ctx, p.request(m, n, group, data), outlasting(groupNotFound))
		release()
		switch {
		case code(err) == "IdempotentInstanceTerminated":
		case code(err) == "IdempotentParameterMismatch":
			// The token's instance is either long gone, or so new that it is not listed yet.
			for began := time.Now(); !waited; waited = time.Since(began) > lag {
				if err := wait.Pause(ctx, pollInterval); err != nil {
					return "", err
				}
				if live, _, err := p.predecessors(ctx, c, m.Mark); err != nil {
					return "", err
				} else if live != nil {
					return live.id, nil
				}
			}
		case err != nil:
			return "", explain(err, "launch a %s in %s", m.Pool.InstanceType, m.Host)
		case len(made.Instances) != 1:
			return "", fmt.Errorf("EC2 answered the launch of one instance with %d", len(made.Instances))
		case !newInstance(made.Instances[0]).isEnding():
			return aws.ToString(made.Instances[0].InstanceId), nil
		}
	}
	return "", hint.With(fmt.Errorf("EC2 takes %d client tokens in a row for spent", maxTokens), "run the same command later")
}

func (p *Provider) request(m cluster.Resolved, launch int, group, data string) *ec2.RunInstancesInput {
	pool, at := m.Pool, placementOf(m)
	// Talos keeps the cluster's keys on this volume.
	root := &types.EbsBlockDevice{
		DeleteOnTermination: aws.Bool(true), Encrypted: aws.Bool(true),
		VolumeType: cmp.Or(types.VolumeType(pool.Volume.Type), types.VolumeTypeGp3),
		VolumeSize: optional(int32(pool.Disk)), Iops: optional(int32(pool.Volume.IOPS)), KmsKeyId: optional(pool.Volume.KMSKey),
	}
	shared := tagset.Merge(p.cloudTags(pool.CloudTags), tagset.OfMark(m.Mark), tags{keyName: m.Name})
	notes := tags{
		tagset.Unfinished: throwaway, keyLaunch: strconv.Itoa(launch),
		keyGroups: strings.Join(distinct(pool.SecurityGroupIDs), ","), keyKMS: pool.Volume.KMSKey, keyIOPS: findings.Number(pool.Volume.IOPS),
		keyTargetGroup: pool.TargetGroupARN,
	}
	maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
	input := &ec2.RunInstancesInput{
		ClientToken: aws.String(clientToken(m.Mark, launch)), MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		ImageId: &at.ami, InstanceType: types.InstanceType(pool.InstanceType), KeyName: optional(pool.KeyName), UserData: &data,
		SubnetId: &at.subnet, SecurityGroupIds: distinct(append([]string{group}, pool.SecurityGroupIDs...)),
		BlockDeviceMappings: append([]types.BlockDeviceMapping{{DeviceName: &at.rootDevice, Ebs: root}}, diskMappings(pool)...),
		// One hop keeps the user data from pods that are not on the host's network.
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired, HttpPutResponseHopLimit: aws.Int32(1),
		},
		TagSpecifications: []types.TagSpecification{
			{ResourceType: types.ResourceTypeInstance, Tags: tagList(tagset.Merge(shared, notes, diskNotes(pool)))},
			{ResourceType: types.ResourceTypeVolume, Tags: tagList(shared)},
			{ResourceType: types.ResourceTypeNetworkInterface, Tags: tagList(shared)},
		},
	}
	if profile := pool.IAMInstanceProfile; strings.HasPrefix(profile, "arn:") {
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Arn: &profile}
	} else if profile != "" {
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &profile}
	}
	return input
}

// optional leaves a zero value out of a request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

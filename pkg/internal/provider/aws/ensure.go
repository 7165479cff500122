package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Ensure implements provider.Provider.
func (p *Provider) Ensure(ctx context.Context, m cluster.Resolved, machineConfig []byte) (cluster.Machine, error) {
	c, err := p.client(ctx, "")
	if err != nil {
		return cluster.Machine{}, err
	}
	release, err := p.turns.Take(ctx, "machine "+m.Name)
	if err != nil {
		return cluster.Machine{}, err
	}
	defer release()

	var id string
	if m.Existing != nil {
		id = idOf(m.Existing.Ref)
		_, err = p.ownInstance(ctx, c, id)
	} else {
		id, err = p.launch(ctx, c, m, machineConfig)
	}
	if errors.Is(err, errGone) {
		err = hint.With(err, "run the same command to create it anew")
	}
	if err != nil {
		return cluster.Machine{}, err
	}
	i, err := p.start(ctx, c, id, machineConfig)
	if err == nil && m.Existing != nil {
		err = p.update(ctx, c, i, m.Pool)
	}
	if err == nil {
		i, err = p.awaitDisks(ctx, c, i)
	}
	if err == nil {
		err = p.retarget(ctx, i, m.Pool)
	}
	if err != nil {
		return cluster.Machine{}, err
	}
	return p.describe(ctx, c, i)
}

// start waits for what EC2 is doing to an instance, and starts it if it is then stopped.
func (p *Provider) start(ctx context.Context, c *ec2.Client, id string, userData []byte) (*instance, error) {
	settled := func(i *instance) bool {
		return i.state == running && i.PrivateIpAddress != nil || i.state == stopped || i.isEnding()
	}
	i, err := p.await(ctx, c, id, "run", settled)
	if err == nil && !i.isEnding() && !i.tags.IsOf(p.owner) {
		// A new instance may be listed before its tags are.
		if err = wait.Pause(ctx, listingDelay); err == nil {
			i, err = p.ownInstance(ctx, c, id)
		}
	}
	if err == nil && i.state == stopped && !i.hasThrowaway() {
		err = replaceUserData(ctx, c, i, userData)
	}
	if err == nil && i.state == stopped {
		if _, err := c.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{id}}); err != nil {
			return nil, explain(err, "start instance %s", id)
		}
		// At first, stopped is old news. Later it means that the start has failed.
		began := time.Now()
		i, err = p.await(ctx, c, id, "run", func(i *instance) bool { return settled(i) && (i.state != stopped || time.Since(began) > lag) })
	}
	if err == nil && i.state != running {
		return nil, hint.With(fmt.Errorf("instance %s is %s: %s", id, i.state, i.reason()), "if its volume is to blame, check that the credentials may use the KMS key; then run the same command")
	}
	return i, err
}

// replaceUserData is possible only while an instance is stopped. With none, one that lost its config would take anyone's.
func replaceUserData(ctx context.Context, c *ec2.Client, i *instance, userData []byte) error {
	if _, err := c.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &i.id, UserData: &types.SecureBlobAttributeValue{Value: userData}}); err != nil {
		return explain(err, "replace the user data of instance %s", i.id)
	}
	return writeTags(ctx, c, tags{tagset.Throwaway: "true"}, nil, i.id)
}

// update makes the changes that cost nothing. The instance's tags go last, as they stand for those of its parts.
func (p *Provider) update(ctx context.Context, c *ec2.Client, i *instance, pool *api.Pool) error {
	ours, err := p.ensureGroup(ctx, c, aws.ToString(i.VpcId))
	if err != nil {
		return err
	}
	if have, want := i.regroup(ours, pool); !slices.Equal(have, want) {
		// Until the change is made, both the old groups and the new are noted as ours to remove.
		both := strings.Join(distinct(append(i.tags.Items(keyGroups), pool.SecurityGroupIDs...)), ",")
		if err := noteGroups(ctx, c, i, both); err != nil {
			return err
		}
		if err := setGroups(ctx, c, i, want); err != nil {
			return explain(err, "set the security groups of instance %s", i.id)
		}
	}
	if err := noteGroups(ctx, c, i, strings.Join(distinct(pool.SecurityGroupIDs), ",")); err != nil {
		return err
	}
	further, err := furtherVolumes(ctx, c, i)
	if err != nil {
		return err
	}
	if err := growDisks(ctx, c, i, further, pool); err != nil {
		return err
	}
	want := p.cloudTags(pool.CloudTags)
	set, remove := i.tags.Retag(want)
	if len(set)+len(remove) == 0 {
		return nil
	}
	if err := writeTags(ctx, c, want, remove, slices.AppendSeq(i.parts(), maps.Keys(further))...); err != nil {
		return err
	}
	return writeTags(ctx, c, set, remove, i.id)
}

// setGroups goes by the interface once someone has attached another, as EC2 then refuses to go by the instance.
func setGroups(ctx context.Context, c *ec2.Client, i *instance, ids []string) (err error) {
	if len(i.NetworkInterfaces) > 1 {
		input := &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: i.primaryInterface().NetworkInterfaceId, Groups: ids}
		_, err = c.ModifyNetworkInterfaceAttribute(ctx, input, outlasting(groupNotFound))
	} else {
		_, err = c.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{InstanceId: &i.id, Groups: ids}, outlasting(groupNotFound))
	}
	return err
}

func noteGroups(ctx context.Context, c *ec2.Client, i *instance, ids string) error {
	if i.tags[keyGroups] == ids {
		return nil
	}
	i.tags = tagset.Merge(i.tags, tags{keyGroups: ids})
	return writeTags(ctx, c, tags{keyGroups: ids}, nil, i.id)
}

// withInstance checks the mark, and does nothing for an instance that is gone.
func (p *Provider) withInstance(ctx context.Context, m cluster.Ref, change func(*ec2.Client, *instance) error) error {
	c, err := p.client(ctx, "")
	if err != nil {
		return err
	}
	release, err := p.turns.Take(ctx, "machine "+m.Name)
	if err != nil {
		return err
	}
	defer release()
	i, err := p.ownInstance(ctx, c, idOf(m))
	if errors.Is(err, errGone) {
		return nil
	} else if err != nil {
		return err
	}
	return change(c, i)
}

// Joined implements provider.Provider. The user data stays, and has no key of the cluster.
func (p *Provider) Joined(ctx context.Context, m cluster.Ref) error {
	return p.withInstance(ctx, m, func(c *ec2.Client, i *instance) error {
		if i.tags[tagset.Unfinished] == "" {
			return nil
		}
		var kept tags
		if i.hasThrowaway() {
			kept = tags{tagset.Throwaway: "true"}
		}
		if err := writeTags(ctx, c, kept, []string{tagset.Unfinished}, i.id); err != nil {
			return err
		}
		_, err := p.await(ctx, c, i.id, "be marked as finished", func(i *instance) bool {
			return i.tags[tagset.Unfinished] == "" && i.hasThrowaway() == (kept != nil)
		})
		return err
	})
}

// CutPower implements provider.Provider.
func (p *Provider) CutPower(ctx context.Context, m cluster.Ref) error { return p.Stop(ctx, m) }

// Stop implements provider.Provider. EC2 asks the guest to shut down before it cuts the power.
func (p *Provider) Stop(ctx context.Context, m cluster.Ref) error {
	return p.withInstance(ctx, m, func(c *ec2.Client, i *instance) (err error) {
		id := i.id
		if i.state == pending {
			if i, err = p.await(ctx, c, id, "run", func(i *instance) bool { return i.state != pending }); err != nil {
				return err
			}
		}
		if i.state == running {
			if _, err := c.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{id}}); err != nil {
				return explain(err, "stop instance %s", id)
			}
		}
		_, err = p.await(ctx, c, id, "stop", func(i *instance) bool { return i.state == stopped || i.state == terminated })
		return err
	})
}

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, m cluster.Ref) error {
	return p.withInstance(ctx, m, func(c *ec2.Client, i *instance) error {
		if !i.isEnding() {
			if err := spareVolumes(ctx, c, i); err != nil {
				return err
			}
			if err := p.leaveTargetGroup(ctx, i, i.tags[keyTargetGroup]); err != nil {
				return err
			}
			if _, err := c.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{i.id}}); err != nil {
				return explain(err, "terminate instance %s", i.id)
			}
		}
		_, err := p.await(ctx, c, i.id, "terminate", func(i *instance) bool { return i.state == terminated })
		return err
	})
}

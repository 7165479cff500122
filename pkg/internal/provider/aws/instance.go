package aws

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

var errGone = errors.New("the instance is gone")

const (
	pending      = types.InstanceStateNamePending
	running      = types.InstanceStateNameRunning
	stopping     = types.InstanceStateNameStopping
	stopped      = types.InstanceStateNameStopped
	shuttingDown = types.InstanceStateNameShuttingDown
	terminated   = types.InstanceStateNameTerminated
)

const (
	pollInterval = time.Second
	// listingDelay is how long an instance that was known must stay unknown to EC2 before it counts as gone.
	// EC2 shows a new instance late, and forgets a terminated one after about an hour.
	listingDelay = 3 * time.Second
	// stateTimeout covers GPU and bare-metal types, which take many minutes to stop.
	stateTimeout = 20 * time.Minute
)

// An instance is EC2's account of one, with what is always needed unpacked.
type instance struct {
	types.Instance
	id, zone string
	state    types.InstanceStateName
	tags     tags
}

func newInstance(raw types.Instance) *instance {
	i := &instance{Instance: raw, id: aws.ToString(raw.InstanceId), tags: tagsOf(raw.Tags)}
	if raw.State != nil {
		i.state = raw.State.Name
	}
	if raw.Placement != nil {
		i.zone = aws.ToString(raw.Placement.AvailabilityZone)
	}
	return i
}

const scheme = "aws:///"

// locate reads a provider id, which is aws:///ZONE/INSTANCE as Talos and Kubernetes spell it.
func locate(m cluster.Ref) (zone, id string) {
	if rest, found := strings.CutPrefix(m.ProviderID, scheme); found {
		zone, id, _ = strings.Cut(rest, "/")
	}
	return zone, id
}

func idOf(m cluster.Ref) string {
	_, id := locate(m)
	return id
}

func (i *instance) isEnding() bool { return i.state == shuttingDown || i.state == terminated }

func (i *instance) isUnfinished() bool { return i.tags[tagset.Unfinished] != "" }

// attached returns what is at a device, which has no volume id if nothing is.
func (i *instance) attached(name string) types.EbsInstanceBlockDevice {
	for _, device := range i.BlockDeviceMappings {
		if device.Ebs != nil && aws.ToString(device.DeviceName) == name {
			return *device.Ebs
		}
	}
	return types.EbsInstanceBlockDevice{}
}

func (i *instance) volumeAt(device string) string { return aws.ToString(i.attached(device).VolumeId) }

func (i *instance) rootVolume() string { return i.volumeAt(aws.ToString(i.RootDeviceName)) }

func (i *instance) primaryInterface() types.InstanceNetworkInterface {
	for _, nic := range i.NetworkInterfaces {
		if nic.Attachment != nil && aws.ToInt32(nic.Attachment.DeviceIndex) == 0 && aws.ToInt32(nic.Attachment.NetworkCardIndex) == 0 {
			return nic
		}
	}
	return types.InstanceNetworkInterface{}
}

// groups returns the security groups of the primary interface.
func (i *instance) groups() []types.GroupIdentifier {
	if len(i.NetworkInterfaces) > 1 {
		return i.primaryInterface().Groups
	}
	return i.SecurityGroups
}

// parts returns the ids of what every instance is made with.
func (i *instance) parts() []string {
	return slices.DeleteFunc([]string{i.rootVolume(), aws.ToString(i.primaryInterface().NetworkInterfaceId)}, func(id string) bool { return id == "" })
}

func (i *instance) reason() string {
	if i.StateReason != nil && aws.ToString(i.StateReason.Message) != "" {
		return *i.StateReason.Message
	}
	return "EC2 gives no reason"
}

// machine leaves the UUID empty, as EC2 does not tell it.
func (p *Provider) machine(i *instance, volumes map[string]types.Volume) cluster.Machine {
	mark, _ := i.tags.Mark()
	m := cluster.Machine{
		Ref:  cluster.Ref{Name: mark.Name(), ProviderID: scheme + i.zone + "/" + i.id},
		Mark: mark, Host: i.zone, Zone: i.zone, Unfinished: i.isUnfinished(), KeysAtProvider: !i.hasThrowaway(),
		DataDisks: i.dataDisks(volumes), EtcdDisk: i.etcdDisk(), Balanced: i.tags[keyTargetGroup] != "",
	}
	m.Address, _ = netip.ParseAddr(aws.ToString(i.PrivateIpAddress))
	m.Public, _ = netip.ParseAddr(aws.ToString(i.PublicIpAddress))
	if size, known := p.sizes.Load(string(i.InstanceType)); known {
		m.Size = size.(cluster.Size)
	}
	m.Size.Flavor, m.Size.Disk = string(i.InstanceType), gibOf(volumes[i.rootVolume()])
	switch i.state {
	case stopped:
		m.Power = cluster.Stopped
	case pending, running, stopping, shuttingDown: // its pods may run in any of these
		m.Power = cluster.Running
	default:
		m.Problem = fmt.Sprintf("its instance %s has the state %q", i.id, i.state)
	}
	return m
}

func listInstances(ctx context.Context, c *ec2.Client, filters ...types.Filter) ([]*instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(c, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
	return collect(ctx, "instances", pages, func(page *ec2.DescribeInstancesOutput) (found []*instance) {
		for _, reservation := range page.Reservations {
			for _, raw := range reservation.Instances {
				found = append(found, newInstance(raw))
			}
		}
		return found
	})
}

// lookUp asks for instances by id, again and again for until the timeout, and returns those that EC2 knows.
func lookUp(ctx context.Context, c *ec2.Client, timeout time.Duration, ids ...string) (found []*instance, err error) {
	missing := slices.Clone(ids)
	for began := time.Now(); ; {
		for chunk := range slices.Chunk(missing, filterValues) {
			more, err := listInstances(ctx, c, filter("instance-id", chunk...))
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
		}
		missing = slices.DeleteFunc(missing, func(id string) bool { return find(found, id) != nil })
		if len(missing) == 0 || time.Since(began) >= timeout {
			return found, nil
		}
		if err := wait.Pause(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

func find(all []*instance, id string) *instance {
	if n := slices.IndexFunc(all, func(i *instance) bool { return i.id == id }); n >= 0 {
		return all[n]
	}
	return nil
}

// ownInstance reads an instance anew and checks its mark.
func (p *Provider) ownInstance(ctx context.Context, c *ec2.Client, id string) (*instance, error) {
	if id == "" {
		return nil, errors.New("the instance's id is not known")
	}
	found, err := lookUp(ctx, c, listingDelay, id)
	switch i := find(found, id); {
	case err != nil:
		return nil, err
	case i == nil || i.state == terminated:
		return nil, errGone
	case !i.tags.IsOf(p.owner):
		return nil, hint.With(fmt.Errorf("instance %s was left alone: %w", id, provider.ErrNotOwned), "if that is a mistake, put back its tags that begin with %s, which its root volume has too", tagset.Prefix)
	default:
		return i, nil
	}
}

// await returns an instance once it is as wanted. All who wait share one listing a second.
func (p *Provider) await(ctx context.Context, c *ec2.Client, id, what string, done func(*instance) bool) (*instance, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stateTimeout, hint.With(fmt.Errorf("timed out after %s", stateTimeout), "look at its state in EC2, then run the same command"))
	defer cancel()
	all, err := lookUp(ctx, c, 0, id)
	for err == nil {
		if i := find(all, id); i != nil && done(i) {
			return i, nil
		}
		if all, err = p.poll(ctx, c); err == nil && find(all, id) == nil {
			all, err = lookUp(ctx, c, 0, id)
		}
	}
	return nil, fmt.Errorf("wait for instance %s to %s: %w", id, what, err)
}

func (p *Provider) poll(ctx context.Context, c *ec2.Client) ([]*instance, error) {
	answer := p.polls.DoChan("", func() (any, error) {
		// The caller who came first may give up before the others.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*requestTimeout)
		defer cancel()
		if err := wait.Pause(ctx, pollInterval); err != nil {
			return nil, err
		}
		return listInstances(ctx, c, p.ours())
	})
	select {
	case got := <-answer:
		all, _ := got.Val.([]*instance)
		return all, got.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func listVolumes(ctx context.Context, c *ec2.Client, by types.Filter) (map[string]types.Volume, error) {
	pages := ec2.NewDescribeVolumesPaginator(c, &ec2.DescribeVolumesInput{Filters: []types.Filter{by}, MaxResults: aws.Int32(500)})
	all, err := collect(ctx, "volumes", pages, func(page *ec2.DescribeVolumesOutput) []types.Volume { return page.Volumes })
	return index(all, func(v types.Volume) *string { return v.VolumeId }), err
}

func index[T any](all []T, key func(T) *string) map[string]T {
	byKey := make(map[string]T, len(all))
	for _, item := range all {
		byKey[aws.ToString(key(item))] = item
	}
	return byKey
}

// describe completes what an instance's own account lacks.
func (p *Provider) describe(ctx context.Context, c *ec2.Client, i *instance) (cluster.Machine, error) {
	if _, known := p.sizes.Load(string(i.InstanceType)); !known {
		if _, err := p.listTypes(ctx, c, []string{string(i.InstanceType)}); err != nil {
			return cluster.Machine{}, err
		}
	}
	volumes, err := volumesOf(ctx, c, i)
	return p.machine(i, volumes), err
}

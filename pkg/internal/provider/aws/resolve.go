package aws

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// A placement is the Detail of a Resolved.
type placement struct{ vpc, ami, rootDevice string }

func placementOf(m cluster.Resolved) placement {
	at, _ := m.Detail.(placement)
	return at
}

// Resolve implements provider.Provider.
func (p *Provider) Resolve(want []cluster.Spec, have cluster.Inventory) ([]cluster.Resolved, []cluster.Refusal) {
	var refusals findings.Refusals
	s, live := have.Detail.(*survey)
	resolved := make([]cluster.Resolved, len(want))
	for n, spec := range want {
		r, pool := &resolved[n], spec.Pool
		// A control plane cannot be upgraded as it joins: those that join with it would go down at the same time.
		// What an AMI of the user's holds is known only once it runs.
		r.Spec, r.StockImage = spec, !pool.IsControlPlane() && (p.settings.AMI != "" || p.needsUpgrade(spec.Image))
		if live {
			subnet, image := s.subnets[pool.SubnetID], s.images[p.imageKey(spec.Image.Version)]
			r.Host = aws.ToString(subnet.AvailabilityZone)
			r.Detail = placement{aws.ToString(subnet.VpcId), aws.ToString(image.ImageId), aws.ToString(image.RootDeviceName)}
		}
		if spec.Existing != nil {
			r.Host, r.Changes = spec.Existing.Host, p.changes(spec.Existing, pool, s)
		}
		r.Summary = p.summary(*r)

		refusals.OfPool(pool.Name, p.checkCloudTags(pool)...)
		if live {
			refusals.OfPool(pool.Name, s.checkGroups(pool)...)
		}
		// A type, key or AMI that has been retired is no obstacle to the instances that have it.
		if !findings.NeedsNew(*r) {
			continue
		}
		if live {
			refusals.OfPool(pool.Name, slices.Concat(p.checkPlace(s, pool), p.checkImage(s, spec))...)
		}
		if pool.IsControlPlane() && p.needsUpgrade(spec.Image) {
			refusals.OfPool(pool.Name, "a new control plane boots the official AMI, which lacks its extensions or kernel_args; "+
				"give those to the worker pools alone, or set aws.ami to an AMI made from "+spec.Image.URL("aws-amd64.raw.xz"))
		}
	}
	return resolved, refusals
}

func (p *Provider) needsUpgrade(image cluster.Image) bool {
	return p.settings.AMI == "" && image.Schematic != officialSchematic
}

func (p *Provider) summary(r cluster.Resolved) string {
	size := r.Pool.InstanceType
	if r.Pool.Disk > 0 {
		size += fmt.Sprintf(", %d GB disk", r.Pool.Disk)
	}
	text := fmt.Sprintf("in %s (%s)", cmp.Or(r.Host, p.settings.Region), size)
	if r.StockImage && p.needsUpgrade(r.Image) {
		text += ", then reboot it into its extensions"
	}
	return text
}

func (p *Provider) checkPlace(s *survey, pool *api.Pool) (reasons []string) {
	refuse := func(format string, args ...any) {
		reasons = append(reasons, "pool "+pool.Name+": "+fmt.Sprintf(format, args...))
	}
	region := p.settings.Region
	subnet, placed := s.subnets[pool.SubnetID]
	cidr, _ := netip.ParsePrefix(aws.ToString(subnet.CidrBlock))
	if network := p.cluster.Network.CIDR; !placed {
		refuse("%s has no subnet %s; choose one of that region and account (aws ec2 describe-subnets)", region, pool.SubnetID)
	} else if !network.Contains(cidr.Addr()) || cidr.Bits() < network.Bits() {
		refuse("subnet %s (%s) is outside network.cidr %s; choose another, or set network.cidr to the VPC's range",
			pool.SubnetID, cmp.Or(aws.ToString(subnet.CidrBlock), "no IPv4"), network)
	}
	kind, known := s.types[pool.InstanceType]
	switch zone, zones := aws.ToString(subnet.AvailabilityZone), distinct(s.offered[pool.InstanceType]); {
	case !known:
		refuse("%s has no instance type %s; see aws ec2 describe-instance-type-offerings", region, pool.InstanceType)
	case kind.ProcessorInfo != nil && !slices.Contains(kind.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeX8664):
		refuse("instance type %s is %s, and the images are amd64; choose an x86_64 type", pool.InstanceType, kind.ProcessorInfo.SupportedArchitectures)
	case placed && !slices.Contains(zones, zone):
		refuse("%s, the zone of subnet %s, does not offer %s; choose another type, or a subnet in one of %s", zone, pool.SubnetID, pool.InstanceType, zones)
	}
	if _, known := s.keys[pool.KeyName]; pool.KeyName != "" && !known {
		refuse("%s has no key pair %s; correct key_name, or leave it out, as Talos has no SSH", region, pool.KeyName)
	}
	return reasons
}

func (s *survey) checkGroups(pool *api.Pool) (reasons []string) {
	subnet, placed := s.subnets[pool.SubnetID]
	for _, id := range pool.SecurityGroupIDs {
		if group, known := s.groups[id]; !known {
			reasons = append(reasons, fmt.Sprintf("pool %s: the region has no security group %s; correct security_group_ids", pool.Name, id))
		} else if have, want := aws.ToString(group.VpcId), aws.ToString(subnet.VpcId); placed && have != want {
			reasons = append(reasons, fmt.Sprintf("pool %s: security group %s belongs to %s, and subnet %s to %s; choose groups of the subnet's VPC",
				pool.Name, id, have, pool.SubnetID, want))
		}
	}
	return reasons
}

func (p *Provider) checkImage(s *survey, spec cluster.Spec) []string {
	var reason string
	switch image, found := s.images[p.imageKey(spec.Image.Version)]; {
	case !found && p.settings.AMI == "":
		reason = fmt.Sprintf("%s has no official AMI of Talos %s; choose another version, or set aws.ami", p.settings.Region, spec.Image.Version)
	case !found:
		reason = fmt.Sprintf("%s has no AMI %s that this account may use; correct aws.ami", p.settings.Region, p.settings.AMI)
	case image.State != types.ImageStateAvailable || image.Architecture != types.ArchitectureValuesX8664:
		reason = fmt.Sprintf("AMI %s is %s and %s; set aws.ami to one that is available and x86_64", aws.ToString(image.ImageId), image.State, image.Architecture)
	case spec.Pool.Disk > 0 && spec.Pool.Disk < rootSize(image):
		reason = fmt.Sprintf("pool %s: disk %d is smaller than the AMI; make it at least %d", spec.Pool.Name, spec.Pool.Disk, rootSize(image))
	default:
		return nil
	}
	return []string{reason}
}

// changes prices the differences between a machine and its pool. s is nil when only a snapshot is at hand.
func (p *Provider) changes(m *cluster.Machine, pool *api.Pool, s *survey) (changes findings.Changes) {
	if m.Size.Flavor != "" {
		changes.Replace("instance_type", m.Size.Flavor, pool.InstanceType)
	}
	if pool.Disk > 0 && m.Size.Disk > 0 {
		changes.Replace("disk", findings.Number(m.Size.Disk), findings.Number(pool.Disk))
	}
	// An instance on its way out has lost its subnet and interfaces.
	if s == nil || s.instances[idOf(m.Ref)] == nil || s.instances[idOf(m.Ref)].isEnding() {
		return changes
	}
	i := s.instances[idOf(m.Ref)]
	if m.KeysAtProvider {
		changes = append(changes, cluster.ClearUserData)
	}
	changes.Replace("subnet_id", aws.ToString(i.SubnetId), pool.SubnetID)
	changes.Replace("key_name", aws.ToString(i.KeyName), pool.KeyName)
	var profile string
	if i.IamInstanceProfile != nil {
		profile = aws.ToString(i.IamInstanceProfile.Arn)
	}
	changes.Replace("iam_instance_profile", profileName(profile), profileName(pool.IAMInstanceProfile))
	// What is not stated is left as it is, and what someone has changed by hand to what is stated counts.
	if root, listed := s.volumes[i.rootVolume()]; listed {
		if want := pool.Volume.Type; want != "" {
			changes.Replace("volume.type", string(root.VolumeType), want)
		}
		if have, want := findings.Number(int(aws.ToInt32(root.Iops))), findings.Number(pool.Volume.IOPS); want != "" && want != i.tags[keyIOPS] {
			changes.Replace("volume.iops", have, want)
		}
		if have, want := aws.ToString(root.KmsKeyId), pool.Volume.KMSKey; want != "" && want != have {
			changes.Replace("volume.kms_key", cmp.Or(i.tags[keyKMS], have), want)
		}
	}

	if text := tagset.Retagged(p.cloudTags(pool.CloudTags), i.tags); text != "" {
		changes.Add(cluster.InPlace, "%s", text)
	}
	ours := cmp.Or(aws.ToString(s.ourGroups[aws.ToString(i.VpcId)].GroupId), "the cluster's")
	if have, want := i.regroup(ours, pool); !slices.Equal(have, want) {
		changes.Add(cluster.InPlace, "security groups %s -> %s", strings.Join(have, ", "), strings.Join(want, ", "))
	}
	return changes
}

// profileName takes a name or an ARN, which may have a path.
func profileName(profile string) string { return profile[strings.LastIndex(profile, "/")+1:] }

// regroup returns the security groups that an instance has and should have, sorted. Those that others added stay.
func (i *instance) regroup(ours string, pool *api.Pool) (have, want []string) {
	for _, group := range i.groups() {
		id := aws.ToString(group.GroupId)
		have = append(have, id)
		if !slices.Contains(i.tags.Items(keyGroups), id) {
			want = append(want, id)
		}
	}
	return distinct(have), distinct(slices.Concat(want, pool.SecurityGroupIDs, []string{ours}))
}

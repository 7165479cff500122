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
type placement struct{ vpc, subnet, ami, rootDevice string }

func placementOf(m cluster.Resolved) placement {
	at, _ := m.Detail.(placement)
	return at
}

// Resolve implements provider.Provider.
func (p *Provider) Resolve(want []cluster.Spec, have cluster.Inventory) ([]cluster.Resolved, []cluster.Refusal) {
	var refusals findings.Refusals
	s, live := have.Detail.(*survey)
	var subnets map[string]string
	if live {
		subnets = s.spread(want)
	}
	resolved := make([]cluster.Resolved, len(want))
	for n, spec := range want {
		r, pool, arch := &resolved[n], spec.Pool, "ARCH"
		// A control plane cannot be upgraded as it joins: those that join with it would go down at the same time.
		// What an AMI of the user's holds is known only once it runs.
		r.Spec, r.StockImage = spec, !pool.IsControlPlane() && (p.settings.AMI != "" || p.needsUpgrade(spec.Image))
		if live {
			arch = cmp.Or(archOf(s.types[pool.InstanceType]), amd64)
			image := s.images[p.imageKey(spec.Image.Version, arch)]
			r.Host = s.zoneOf(subnets[spec.Name])
			r.Detail = placement{s.vpcOf(pool), subnets[spec.Name], aws.ToString(image.ImageId), aws.ToString(image.RootDeviceName)}
		}
		if spec.Existing != nil {
			r.Host, r.Changes = spec.Existing.Host, p.changes(spec.Existing, pool, s)
		}
		r.Summary = p.summary(*r)

		refusals.OfPool(pool.Name, p.checkCloudTags(pool)...)
		// A type, key or AMI that has been retired is no obstacle to the instances that have it.
		needsNew := findings.NeedsNew(*r)
		if live {
			refuse := &reasons{pool: pool.Name}
			s.checkGroups(pool, refuse)
			s.checkTargetGroup(pool, refuse)
			if needsNew || pool.SpansZones() {
				p.checkSubnets(s, pool, refuse)
			}
			if needsNew {
				p.checkLaunch(s, pool, refuse)
				refuse.all = append(refuse.all, p.checkImage(s, spec, arch)...)
			}
			refusals.OfPool(pool.Name, refuse.all...)
		}
		if needsNew && pool.IsControlPlane() && p.needsUpgrade(spec.Image) {
			refusals.OfPool(pool.Name, "a new control plane boots the official AMI, which lacks its extensions or kernel_args; "+
				"give those to the worker pools alone, or set aws.ami to an AMI made from "+spec.Image.URL("aws-"+arch+".raw.xz"))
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

// reasons are those for which one pool is refused.
type reasons struct {
	pool string
	all  []string
}

func (r *reasons) add(format string, args ...any) {
	r.all = append(r.all, "pool "+r.pool+": "+fmt.Sprintf(format, args...))
}

func (p *Provider) checkSubnets(s *survey, pool *api.Pool, refuse *reasons) {
	inZone := map[string]string{}
	for _, id := range subnetsOf(pool) {
		subnet, known := s.subnets[id]
		if !known {
			refuse.add("%s has no subnet %s; choose one of that region and account (aws ec2 describe-subnets)", p.settings.Region, id)
			continue
		}
		cidr, _ := netip.ParsePrefix(aws.ToString(subnet.CidrBlock))
		if network := p.cluster.Network.CIDR; !network.Contains(cidr.Addr()) || cidr.Bits() < network.Bits() {
			refuse.add("subnet %s (%s) is outside network.cidr %s; choose another, or set network.cidr to the VPC's range",
				id, cmp.Or(aws.ToString(subnet.CidrBlock), "no IPv4"), network)
		}
		if vpc := aws.ToString(subnet.VpcId); vpc != s.vpcOf(pool) {
			refuse.add("subnet_ids has subnets of %s and of %s; choose them from one VPC", s.vpcOf(pool), vpc)
		}
		if other := inZone[s.zoneOf(id)]; other != "" {
			refuse.add("subnets %s and %s are both in %s; list one subnet for each zone", other, id, s.zoneOf(id))
		}
		inZone[s.zoneOf(id)] = id
	}
}

func (p *Provider) checkLaunch(s *survey, pool *api.Pool, refuse *reasons) {
	region := p.settings.Region
	kind, known := s.types[pool.InstanceType]
	switch {
	case !known:
		refuse.add("%s has no instance type %s; see aws ec2 describe-instance-type-offerings", region, pool.InstanceType)
	case archOf(kind) == "":
		refuse.add("instance type %s is %s, for which there is no Talos; choose an x86_64 or arm64 type", pool.InstanceType, kind.ProcessorInfo.SupportedArchitectures)
	case pool.EtcdVolume != nil && kind.EbsInfo != nil && kind.EbsInfo.NvmeSupport != types.EbsNvmeSupportRequired:
		refuse.add("etcd_volume is found by its NVMe serial number, which %s does not show; choose a Nitro type, such as m6i.large", pool.InstanceType)
	}
	zones := distinct(s.offered[pool.InstanceType])
	for _, id := range subnetsOf(pool) {
		if zone := s.zoneOf(id); known && zone != "" && !slices.Contains(zones, zone) {
			refuse.add("%s, the zone of subnet %s, does not offer %s; choose another type, or a subnet in one of %s", zone, id, pool.InstanceType, zones)
		}
	}
	if _, known := s.keys[pool.KeyName]; pool.KeyName != "" && !known {
		refuse.add("%s has no key pair %s; correct key_name, or leave it out, as Talos has no SSH", region, pool.KeyName)
	}
}

func (s *survey) checkGroups(pool *api.Pool, refuse *reasons) {
	for _, id := range pool.SecurityGroupIDs {
		if group, known := s.groups[id]; !known {
			refuse.add("the region has no security group %s; correct security_group_ids", id)
		} else if have, want := aws.ToString(group.VpcId), s.vpcOf(pool); want != "" && have != want {
			refuse.add("security group %s belongs to %s, and the pool is in %s; choose groups of its subnet's VPC", id, have, want)
		}
	}
}

func (p *Provider) checkImage(s *survey, spec cluster.Spec, arch string) []string {
	var reason string
	switch image, found := s.images[p.imageKey(spec.Image.Version, arch)]; {
	case !found && p.settings.AMI == "":
		reason = fmt.Sprintf("%s has no official AMI of Talos %s for %s; choose another version, or set aws.ami", p.settings.Region, spec.Image.Version, arch)
	case !found:
		reason = fmt.Sprintf("%s has no AMI %s that this account may use; correct aws.ami", p.settings.Region, p.settings.AMI)
	case image.State != types.ImageStateAvailable:
		reason = fmt.Sprintf("AMI %s is %s; set aws.ami to one that is available", aws.ToString(image.ImageId), image.State)
	case string(image.Architecture) != ec2Arch[arch]:
		reason = fmt.Sprintf("pool %s: AMI %s is %s, and %s is %s; choose a type and an aws.ami of one architecture",
			spec.Pool.Name, aws.ToString(image.ImageId), image.Architecture, spec.Pool.InstanceType, ec2Arch[arch])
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
	if have, want := aws.ToString(i.SubnetId), subnetsOf(pool); !slices.Contains(want, have) {
		changes.Replace("subnet_id", have, strings.Join(want, " or "))
	}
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
	changes = slices.Concat(changes, i.diskChanges(s.volumes, pool), s.targetChanges(i, pool))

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

package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const (
	// The letters before f are left to instance stores. Those after it are just enough for 20 data disks.
	devicePrefix = "/dev/sd"
	etcdDevice   = devicePrefix + "f"
	// disksPerTag entries with the longest names fit into a tag's value.
	disksPerTag = 11
	// growthTimeout is generous: a new size is in effect within seconds, long before the volume is optimized.
	growthTimeout = 5 * time.Minute
)

// A disk is a volume beside the root volume. A launch gives all its volumes the same tags, so the instance notes their names.
type disk struct {
	device, name, kind string
	size               api.GiB
}

func disksOf(pool *api.Pool) (disks []disk) {
	if v := pool.EtcdVolume; v != nil {
		disks = append(disks, disk{etcdDevice, "etcd", v.Type, v.Size})
	}
	for n, d := range pool.DataDisks {
		disks = append(disks, disk{devicePrefix + string(rune('g'+n)), d.Name, d.Type, d.Size})
	}
	return disks
}

// key is what cluster.yaml calls the disk. A data disk goes by its name, so that their order may change.
func (d disk) key() string {
	if d.device == etcdDevice {
		return "etcd_volume"
	}
	return "data_disks " + d.name
}

func diskMappings(pool *api.Pool) (all []types.BlockDeviceMapping) {
	for _, d := range disksOf(pool) {
		all = append(all, types.BlockDeviceMapping{DeviceName: &d.device, Ebs: &types.EbsBlockDevice{
			DeleteOnTermination: aws.Bool(true), Encrypted: aws.Bool(true), KmsKeyId: optional(pool.Volume.KMSKey),
			VolumeType: cmp.Or(types.VolumeType(d.kind), types.VolumeTypeGp3), VolumeSize: aws.Int32(int32(d.size)),
		}})
	}
	return all
}

// diskNotes returns tags with values such as "f=etcd,g=osd0". The format is permanent.
func diskNotes(pool *api.Pool) tags {
	notes := tags{}
	for n, d := range disksOf(pool) {
		key := keyDisks + strconv.Itoa(1+n/disksPerTag)
		notes[key] = strings.Join(append(notes.Items(key), strings.TrimPrefix(d.device, devicePrefix)+"="+d.name), ",")
	}
	return notes
}

// disks returns the devices and names of those that the instance was launched with.
func (i *instance) disks() (disks []disk) {
	for n := 1; i.tags[keyDisks+strconv.Itoa(n)] != ""; n++ {
		for _, item := range i.tags.Items(keyDisks + strconv.Itoa(n)) {
			letter, name, _ := strings.Cut(item, "=")
			disks = append(disks, disk{device: devicePrefix + letter, name: name})
		}
	}
	return disks
}

// dataDisks goes by the instance alone, so that a volume which is not listed yet is never deleted unnamed.
func (i *instance) dataDisks(volumes map[string]types.Volume) (names []string) {
	for _, d := range i.disks() {
		if d.device != etcdDevice && aws.ToBool(i.attached(d.device).DeleteOnTermination) {
			names = append(names, cluster.DiskName(d.name, gibOf(volumes[i.volumeAt(d.device)])))
		}
	}
	slices.Sort(names)
	return names
}

func gibOf(v types.Volume) api.GiB { return api.GiB(aws.ToInt32(v.Size)) }

// nvmeLink is udev's name for a volume. On Nitro the devices are numbered anew in each boot, and only the serial number stays.
func nvmeLink(volume string) string {
	return "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(volume, "-", "", 1)
}

func (i *instance) etcdDisk() string {
	if id := i.volumeAt(etcdDevice); id != "" && slices.ContainsFunc(i.disks(), func(d disk) bool { return d.device == etcdDevice }) {
		return nvmeLink(id)
	}
	return ""
}

// awaitDisks returns a new instance once EC2 shows its volumes, since its config names one of them.
func (p *Provider) awaitDisks(ctx context.Context, c *ec2.Client, i *instance) (*instance, error) {
	complete := func(i *instance) bool {
		return !slices.ContainsFunc(i.disks(), func(d disk) bool { return i.volumeAt(d.device) == "" })
	}
	if !i.isUnfinished() || complete(i) {
		return i, nil
	}
	return p.await(ctx, c, i.id, "show its volumes", complete)
}

func volumesOf(ctx context.Context, c *ec2.Client, i *instance) (map[string]types.Volume, error) {
	return listVolumes(ctx, c, filter("attachment.instance-id", i.id))
}

// furtherVolumes returns by id those that were made with the instance: they are at a device that it notes, and have its mark.
func furtherVolumes(ctx context.Context, c *ec2.Client, i *instance) (map[string]types.Volume, error) {
	disks, ours := i.disks(), map[string]types.Volume{}
	if len(disks) == 0 {
		return ours, nil
	}
	all, err := volumesOf(ctx, c, i)
	if err != nil {
		return nil, err
	}
	mark, _ := i.tags.Mark()
	for _, d := range disks {
		id := i.volumeAt(d.device)
		if v, listed := all[id]; id != "" && !listed {
			return nil, hint.With(fmt.Errorf("EC2 does not list volume %s of instance %s yet", id, i.id), "run the same command again")
		} else if tagsOf(v.Tags).IsFor(mark) {
			ours[id] = v
		}
	}
	return ours, nil
}

// volumesByKey returns the ids of the further volumes that are attached.
func (i *instance) volumesByKey() map[string]string {
	ids := map[string]string{}
	for _, d := range i.disks() {
		if id := i.volumeAt(d.device); id != "" {
			ids[d.key()] = id
		}
	}
	return ids
}

// grows is false for etcd's, since Talos would not grow the partition on it.
func (d disk) grows(v types.Volume) bool { return d.device != etcdDevice && d.size > gibOf(v) }

func (i *instance) diskChanges(volumes map[string]types.Volume, pool *api.Pool) (changes findings.Changes) {
	have := i.volumesByKey()
	mark, _ := i.tags.Mark()
	for _, d := range disksOf(pool) {
		id, want := have[d.key()], findings.Number(d.size)
		delete(have, d.key())
		switch v := volumes[id]; {
		case id == "":
			changes.Replace(d.key()+" size", "", want)
			continue
		case !tagsOf(v.Tags).IsFor(mark):
			// Someone has put a volume of their own in its place.
			continue
		case d.grows(v):
			changes.Add(cluster.InPlace, "%s", findings.Transition(d.key()+" size", findings.Number(gibOf(v)), want))
		default:
			changes.Replace(d.key()+" size", findings.Number(gibOf(v)), want)
		}
		changes.Replace(d.key()+" type", string(volumes[id].VolumeType), cmp.Or(d.kind, string(types.VolumeTypeGp3)))
	}
	for _, key := range slices.Sorted(maps.Keys(have)) {
		changes.Replace(key+" size", cmp.Or(findings.Number(gibOf(volumes[have[key]])), "unknown"), "")
	}
	return changes
}

func growDisks(ctx context.Context, c *ec2.Client, i *instance, ours map[string]types.Volume, pool *api.Pool) error {
	ids := i.volumesByKey()
	for _, d := range disksOf(pool) {
		if v, found := ours[ids[d.key()]]; found && d.grows(v) {
			if err := grow(ctx, c, aws.ToString(v.VolumeId), d.size); err != nil {
				return err
			}
		}
	}
	return nil
}

func grow(ctx context.Context, c *ec2.Client, id string, size api.GiB) error {
	_, err := c.ModifyVolume(ctx, &ec2.ModifyVolumeInput{VolumeId: &id, Size: aws.Int32(int32(size))})
	failure := explain(err, "grow volume %s to %d GiB", id, size)
	// The change that is under way may be a killed run's.
	if err != nil && code(err) != "IncorrectModificationState" {
		return failure
	}
	for began := time.Now(); time.Since(began) < growthTimeout; {
		now, err := listVolumes(ctx, c, filter("volume-id", id))
		if err != nil || gibOf(now[id]) >= size {
			return err
		}
		if err := wait.Pause(ctx, pollInterval); err != nil {
			return err
		}
	}
	return hint.With(cmp.Or(failure, fmt.Errorf("volume %s has not grown within %s", id, growthTimeout)),
		"see aws ec2 describe-volumes-modifications, and run the same command later")
}

// spareVolumes keeps the volumes that others attached from going with the instance.
func spareVolumes(ctx context.Context, c *ec2.Client, i *instance) error {
	further, err := furtherVolumes(ctx, c, i)
	if err != nil {
		return err
	}
	for _, device := range i.BlockDeviceMappings {
		if device.Ebs == nil || !aws.ToBool(device.Ebs.DeleteOnTermination) {
			continue
		}
		id := aws.ToString(device.Ebs.VolumeId)
		if _, ours := further[id]; ours || id == i.rootVolume() {
			continue
		}
		_, err := c.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{
			InstanceId: &i.id,
			BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{
				DeviceName: device.DeviceName, Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: aws.Bool(false)},
			}},
		})
		if err != nil {
			return explain(err, "keep volume %s from being deleted with instance %s", id, i.id)
		}
	}
	return nil
}

//go:build linux

package aws

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
)

// expectFirstChanges checks the changes of the pool's first machine.
func expectFirstChanges(t *testing.T, c *providertest.Cluster, cost cluster.Cost, want ...string) {
	t.Helper()
	changes := c.Resolve(1)[0].Changes
	if !slices.EqualFunc(changes, want, func(c cluster.Change, text string) bool { return c.Cost == cost && c.Text == text }) {
		t.Fatalf("changes are %+v; want %q", changes, want)
	}
}

func (s *site) checkZones(t *testing.T, c *providertest.Cluster) {
	c.Apply(1)
	c.Pool.SubnetID, c.Pool.SubnetIDs = "", s.AWS.Subnets
	expectFirstChanges(t, c, cluster.InPlace)
	var zones string
	for _, m := range c.Apply(1, 2, 3, 4) {
		zones += strings.TrimPrefix(m.Zone, s.AWS.Region)
	}
	if zone := c.Observe().Zones[c.Pool.Name]; zones != "abab" || zone != "" {
		t.Errorf("the machines are in %s, and the pool in %q", zones, zone)
	}
	c.Pool.SubnetIDs = s.AWS.Subnets[1:]
	expectFirstChanges(t, c, cluster.Replacement, "subnet_id "+s.AWS.Subnets[0]+" -> "+s.AWS.Subnets[1])
}

func (s *site) checkGraviton(t *testing.T, c *providertest.Cluster) {
	c.Pool.InstanceType = "t4g.medium"
	i := must(lookUp(t.Context(), s.byHand, 0, idOf(c.Apply(1)[0].Ref)))(t)[0]
	image := must(s.byHand.DescribeImages(t.Context(), &ec2.DescribeImagesInput{ImageIds: []string{*i.ImageId}}))(t).Images[0]
	if arch := c.Observe().Flavors["t4g.medium"].Arch; arch != "arm64" || *image.Name != "talos-v1.12.6-"+s.AWS.Region+"-arm64" {
		t.Errorf("the type is %s, and the image %s", arch, *image.Name)
	}
}

func (s *site) checkDisks(t *testing.T, c *providertest.Cluster) {
	ctx := t.Context()
	c.Pool.EtcdVolume, c.Pool.DataDisks = &api.EtcdVolume{Size: 8}, []api.DataDisk{{Name: "osd", Size: 2}, {Name: "kept", Size: 3}, {Name: "swapped", Size: 4}}
	m := c.Apply(1)[0]
	i := must(lookUp(ctx, s.byHand, 0, idOf(m.Ref)))(t)[0]
	volumes := func() map[string]types.Volume { return must(volumesOf(ctx, s.byHand, i))(t) }
	for id, v := range volumes() {
		if !*v.Encrypted || !tagsOf(v.Tags).IsFor(m.Mark) {
			t.Errorf("volume %s is %+v", id, v)
		}
		if isEtcd := m.EtcdDisk == "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol"+id[len("vol-"):]; isEtcd != (*v.Size == 8) {
			t.Errorf("etcd is on %s, and %s has %d GiB", m.EtcdDisk, id, *v.Size)
		}
	}

	slices.Reverse(c.Pool.DataDisks)
	c.Pool.DataDisks[2].Size, c.Pool.CloudTags = 5, map[string]string{"team": "a"}
	expectFirstChanges(t, c, cluster.InPlace, "data_disks osd size 2 -> 5", "cloud_tags team")
	if got := c.Apply(1)[0].DataDisks; !slices.Equal(got, []string{"kept (3 GiB)", "osd (5 GiB)", "swapped (4 GiB)"}) {
		t.Errorf("the data disks are %q", got)
	}
	expectFirstChanges(t, c, cluster.InPlace)
	for id, v := range volumes() {
		if tagsOf(v.Tags)["team"] != "a" {
			t.Errorf("volume %s lacks the new tag", id)
		}
	}
	c.Pool.EtcdVolume.Size, c.Pool.DataDisks = 9, []api.DataDisk{{Name: "osd", Size: 1}, {Name: "kept", Size: 3, Type: "gp2"}, {Name: "new", Size: 1}}
	expectFirstChanges(t, c, cluster.Replacement, "etcd_volume size 8 -> 9", "data_disks osd size 5 -> 1", "data_disks kept type gp3 -> gp2",
		"data_disks new size none -> 1", "data_disks swapped size 4 -> none")

	// Someone keeps one of our volumes, and puts their own in the place of another.
	deleteWith := func(device string, goes bool) {
		must(s.byHand.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{
			InstanceId: &i.id, BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{
				{DeviceName: &device, Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: &goes}},
			},
		}))(t)
	}
	deleteWith("/dev/sdh", false)
	if got := c.Observe().Machines[0].DataDisks; !slices.Equal(got, []string{"osd (5 GiB)", "swapped (4 GiB)"}) {
		t.Errorf("the data disks are %q", got)
	}
	device := aws.String("/dev/sdi")
	theirs := must(s.byHand.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: &m.Zone, Size: aws.Int32(1)}))(t).VolumeId
	must(s.byHand.DetachVolume(ctx, &ec2.DetachVolumeInput{InstanceId: &i.id, VolumeId: aws.String(i.volumeAt(*device)), Device: device}))(t)
	must(s.byHand.AttachVolume(ctx, &ec2.AttachVolumeInput{InstanceId: &i.id, VolumeId: theirs, Device: device}))(t)
	deleteWith(*device, true)
	c.Must(c.Provider().Delete(ctx, m.Ref))
	c.Must(c.Provider().Prune(ctx, nil))
	for _, id := range []string{*theirs, i.volumeAt("/dev/sdh"), i.volumeAt(*device)} {
		// This fails if the volume has gone with the instance.
		must(s.byHand.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: &id}))(t)
	}
	if left := s.Inspect().Disks; len(left) > 0 {
		t.Errorf("the volumes %q are left", left)
	}
}

// A labGroup is a target group that was made by hand.
type labGroup struct {
	*targetGroup
	t *testing.T
}

func (s *site) newTargetGroup(t *testing.T, name string) labGroup {
	ctx, p := t.Context(), New(s.config, cluster.Owner{}, noSecrets)
	client := must(p.account(ctx, ""))(t).elb
	arn := must(client.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{Name: &name, Protocol: "TCP", Port: aws.Int32(6443), VpcId: &s.AWS.VPC, TargetType: "instance"}))(t).TargetGroups[0].TargetGroupArn
	must(client.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
		TargetGroupArn: arn, Attributes: []elbtypes.TargetGroupAttribute{{Key: aws.String("deregistration_delay.timeout_seconds"), Value: aws.String("2")}},
	}))(t)
	return labGroup{must(p.readTargetGroup(ctx, *arn))(t), t}
}

// expect checks who is registered, and reports whether others are draining.
func (g labGroup) expect(machines ...cluster.Machine) (someDraining bool) {
	g.t.Helper()
	if err := g.refresh(g.t.Context()); err != nil {
		g.t.Fatal(err)
	}
	var want []string
	for _, m := range machines {
		want = append(want, idOf(m.Ref))
	}
	got := slices.DeleteFunc(slices.Sorted(maps.Keys(g.states)), func(id string) bool { return g.states[id] == draining })
	if !slices.Equal(got, distinct(want)) {
		g.t.Fatalf("%s has %v; want %q", g.name(), g.states, want)
	}
	return len(got) < len(g.states)
}

func (s *site) checkTargets(t *testing.T, c *providertest.Cluster) {
	ctx, p, quiet := t.Context(), c.Provider().(*Provider), func(string) {}
	first, second := s.newTargetGroup(t, "first"), s.newTargetGroup(t, "second")
	theirs := providertest.NewCluster(t, s.infra, "other").Apply(1)[0]
	c.Must(first.add(ctx, idOf(theirs.Ref)))

	c.Pool.TargetGroupARN = *first.TargetGroupArn
	m := c.Apply(1)[0]
	first.expect(theirs)
	c.Must(p.Joined(ctx, m.Ref))
	expectFirstChanges(t, c, cluster.InPlace, "register it in target group first")
	c.Apply(1)
	first.expect(theirs, m)
	expectFirstChanges(t, c, cluster.InPlace)
	c.WithoutWrites(func() { c.Must(p.Register(ctx, m)) })

	c.Must(p.Deregister(ctx, m, quiet))
	if first.expect(theirs) {
		t.Error("Deregister has returned while the target is draining")
	}
	c.Must(p.Register(ctx, m))
	first.expect(theirs, m)
	expectError(t, p.Deregister(ctx, theirs, quiet), "left alone")

	// A run is killed while the target is draining.
	c.Must(first.remove(ctx, idOf(m.Ref)))
	expectFirstChanges(t, c, cluster.InPlace, "register it in target group first")
	c.Apply(1)
	first.expect(theirs, m)

	c.Pool.TargetGroupARN = *second.TargetGroupArn
	expectFirstChanges(t, c, cluster.InPlace, "target_group_arn first -> second")
	c.Apply(1)
	first.expect(theirs)
	second.expect(m)
	c.Pool.TargetGroupARN = ""
	expectFirstChanges(t, c, cluster.InPlace, "target_group_arn second -> none")
	m = c.Apply(1)[0]
	second.expect()

	// With no key, a registration by hand is not ours.
	c.Must(second.add(ctx, idOf(m.Ref)))
	expectFirstChanges(t, c, cluster.InPlace)
	c.WithoutWrites(func() { c.Must(p.Deregister(ctx, m, quiet)) })

	// A group that is gone holds no deletion up.
	c.Pool.TargetGroupARN = *second.TargetGroupArn
	m = c.Apply(1)[0]
	must(second.client.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: second.TargetGroupArn}))(t)
	c.Must(p.Deregister(ctx, m, quiet))
	c.Must(p.Delete(ctx, m.Ref))
	first.expect(theirs)
}

func (s *site) checkControlPlaneTargets(t *testing.T, c *providertest.Cluster) {
	ctx, p, group := t.Context(), c.Provider().(*Provider), s.newTargetGroup(t, "api")
	c.Pool.Name, c.Pool.TargetGroupARN = api.ControlPlanePool, *group.TargetGroupArn
	both := c.Apply(1, 2)
	group.expect(both...)
	for _, m := range both {
		c.Must(p.Deregister(ctx, m, func(string) {}))
		group.expect(both[1])
	}
	c.Must(p.Register(ctx, both[0]))
	c.Pool.TargetGroupARN = ""
	expectFirstChanges(t, c, cluster.InPlace, "target_group_arn api -> none (it stays registered in api)")
	c.Apply(1, 2)
	group.expect(both...)
	expectFirstChanges(t, c, cluster.InPlace)
}

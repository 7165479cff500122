//go:build linux

package aws

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	talosconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// A site is a lab, and a client that passes none of the provider's checks.
type site struct {
	*labtest.Lab
	infra  providertest.Infrastructure
	config *api.Cluster
	byHand *ec2.Client
}

func noSecrets(string) string { return "" }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error is %v; want %q", err, want)
	}
}

func startSite(t *testing.T) *site {
	lab := labtest.Start(t, "--provider=aws", "--repo=false", "--boot-time=100ms")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_PROFILE", "")
	for _, variable := range lab.Env() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, value)
		}
	}
	cidr := netip.MustParsePrefix(lab.CIDR)
	// With a new identity, a machine boots but joins nothing.
	input := must(generate.NewInput("lab", cluster.APIServerURL(cidr.Addr().Next()), "1.34.3",
		generate.WithVersionContract(talosconfig.TalosVersion1_12), generate.WithClusterDiscovery(false), generate.WithInstallDisk("/dev/xvda")))(t)
	machineConfig := must(must(input.Config(machine.TypeWorker))(t).EncodeBytes(encoder.WithComments(encoder.CommentsDisabled)))(t)

	pool := api.Pool{Name: "worker", InstanceType: "t3.medium", SubnetID: lab.AWS.Subnets[0], Disk: 20}
	s := &site{Lab: lab, config: &api.Cluster{
		Talos: api.Talos{Version: "v1.12.6"}, Network: api.Network{CIDR: cidr}, AWS: &api.AWS{Region: lab.AWS.Region},
		ControlPlane: &api.Pool{Name: api.ControlPlanePool}, Workers: api.Workers{&pool},
	}}
	s.infra = providertest.Infrastructure{
		New:           func(owner cluster.Owner) provider.Provider { return New(s.config, owner, noSecrets) },
		Pool:          pool,
		Size:          cluster.Size{Flavor: "t3.medium", Cores: 2, Memory: 4, Disk: 20},
		Image:         cluster.Image{Factory: lab.FactoryURL, Version: "v1.12.6", Schematic: officialSchematic},
		MachineConfig: func(string) []byte { return machineConfig },
		Writes:        func() int { return lab.Inspect().Requests.Writes },
		NoUUID:        true,
		HasDataDisks:  true,
	}
	s.byHand = must(New(s.config, cluster.Owner{}, noSecrets).client(t.Context(), ""))(t)
	return s
}

func TestAWS(t *testing.T) {
	s := startSite(t)
	groups := len(must(listGroups(t.Context(), s.byHand))(t))
	t.Run("contract", func(t *testing.T) { providertest.Run(t, s.infra) })
	for name, check := range map[string]func(*testing.T, *providertest.Cluster){
		"a launch is not repeated": s.checkLaunches, "settings and changes": s.checkSettings, "adoption": s.checkAdoption,
		"zones": s.checkZones, "Graviton": s.checkGraviton, "further disks": s.checkDisks,
		"a worker's target group": s.checkTargets, "the target group of control planes": s.checkControlPlaneTargets,
	} {
		t.Run(name, func(t *testing.T) {
			c := providertest.NewCluster(t, s.infra, "lab")
			s.config.Workers, s.config.Security = api.Workers{&c.Pool}, nil
			defer s.Fault("clear")
			check(t, c)
		})
	}
	if left := must(listGroups(t.Context(), s.byHand))(t); len(left) != groups {
		t.Errorf("there are %d security groups; want %d", len(left), groups)
	}
	if seen := s.Inspect(); len(seen.Machines)+len(seen.Disks) != 0 {
		t.Errorf("%+v and the volumes %q are left", seen.Machines, seen.Disks)
	}
}

func (s *site) checkLaunches(t *testing.T, c *providertest.Cluster) {
	ctx, planned, machineConfig := t.Context(), c.Resolve(1)[0], c.MachineConfig("")
	s.Fault("no-capacity")
	_, err := c.Provider().Ensure(ctx, planned, machineConfig)
	expectError(t, err, "hint: AWS has no capacity")
	s.Fault("clear")

	// A run is killed just after its launch. The next sees nothing of that, and may have another config.
	s.Fault("stale-listings", "2s")
	for _, next := range [][]byte{machineConfig, append([]byte("# edited\n"), machineConfig...)} {
		id := must(c.Provider().(*Provider).launch(ctx, s.byHand, planned, machineConfig))(t)
		m := must(c.Provider().Ensure(ctx, planned, next))(t)
		if idOf(m.Ref) != id {
			t.Fatalf("launched %s after %s", m.ProviderID, id)
		}
		c.Expect(m)
		c.Must(c.Provider().Delete(ctx, m.Ref))
	}

	id := must(c.Provider().(*Provider).launch(ctx, s.byHand, planned, machineConfig))(t)
	known := cluster.Ref{Name: planned.Name, ProviderID: scheme + planned.Host + "/" + id}
	if have := c.Observe(known); len(have.Machines) != 1 {
		t.Fatalf("a known instance that is not listed yet gave %+v", have.Machines)
	}
	s.Fault("clear")

	// Once EC2 no longer lists the terminated instances, only their tokens are left to say that they were.
	c.Must(c.Provider().Delete(ctx, known))
	for _, i := range must(listInstances(ctx, s.byHand, c.Provider().(*Provider).ours()))(t) {
		c.Must(writeTags(ctx, s.byHand, nil, []string{tagset.Identity}, i.id))
	}
	s.Fault("throttle", "10")
	c.Expect(c.Ensure(planned)...)
}

func (s *site) checkSettings(t *testing.T, c *providertest.Cluster) {
	ctx := t.Context()
	c.Pool.KeyName, c.Pool.IAMInstanceProfile, c.Pool.SecurityGroupIDs = s.AWS.KeyName, s.AWS.InstanceProfile, []string{s.AWS.SecurityGroup}
	c.Pool.Volume, c.Pool.CloudTags = api.Volume{Type: "gp3", IOPS: 4000}, map[string]string{"team": "a b", "old": "1"}
	m := c.Apply(1)[0]
	read := func() *instance { return must(lookUp(ctx, s.byHand, 0, idOf(m.Ref)))(t)[0] }
	expectChanges := func(cost cluster.Cost, want ...string) {
		t.Helper()
		changes := c.Resolve(1)[0].Changes
		if !slices.EqualFunc(changes, want, func(c cluster.Change, text string) bool { return c.Cost == cost && strings.HasPrefix(c.Text, text) }) {
			t.Fatalf("changes are %+v; want %q", changes, want)
		}
	}
	expectChanges(cluster.InPlace)
	if zone := c.Observe().Zones[c.Pool.Name]; zone != m.Zone {
		t.Errorf("the pool's zone is %q, and its machine is in %s", zone, m.Zone)
	}
	i := read()
	if o := i.MetadataOptions; o.HttpTokens != types.HttpTokensStateRequired || *o.HttpPutResponseHopLimit != 1 || *i.ImageId != s.AWS.AMIs["v1.12.6"] {
		t.Errorf("the instance has the AMI %s and %+v", *i.ImageId, o)
	}

	c.Must(writeTags(ctx, s.byHand, tags{"theirs": "1"}, nil, i.id))
	c.Pool.CloudTags, c.Pool.SecurityGroupIDs = map[string]string{"team": "c"}, nil
	expectChanges(cluster.InPlace, "cloud_tags old, team", "security groups")
	c.Apply(1)
	expectChanges(cluster.InPlace)
	i = read()
	root := tagsOf(must(listVolumes(ctx, s.byHand, filter("volume-id", i.rootVolume())))(t)[i.rootVolume()].Tags)
	if groups := i.groups(); i.tags["theirs"] != "1" || root["team"] != "c" || root["old"]+i.tags["old"] != "" || len(groups) != 1 {
		t.Errorf("the instance has %v and %d groups, and its volume %v", i.tags, len(groups), root)
	}

	s.config.Security = map[string]api.SecurityRule{"talos": {Port: provider.TalosPort, Hosts: map[string]netip.Prefix{"office": netip.MustParsePrefix("198.51.100.0/24")}}}
	want := "allow icmp from 0.0.0.0/0; allow tcp/50000 from 198.51.100.0/24; no longer allow tcp/6443 from 0.0.0.0/0; no longer allow tcp/50000 from 0.0.0.0/0"
	if drift := strings.Join(c.Observe().Drift, "; "); drift != want {
		t.Errorf("drift is %q; want %q", drift, want)
	}
	c.Must(c.Provider().Prepare(ctx, nil))
	if drift := c.Observe().Drift; len(drift) > 0 {
		t.Errorf("after Prepare the drift is %q", drift)
	}

	c.Pool = api.Pool{
		Name: "worker", InstanceType: "m5.large", SubnetID: s.AWS.Subnets[1], Disk: 30, CloudTags: c.Pool.CloudTags,
		Volume: api.Volume{Type: "io2", IOPS: 5000, KMSKey: "alias/nodes"},
	}
	expectChanges(cluster.Replacement, "instance_type t3.medium -> m5.large", "disk 20 -> 30", "subnet_id", "key_name lab -> none",
		"iam_instance_profile lab-nodes -> none", "volume.type gp3 -> io2", "volume.iops", "volume.kms_key")

	theirs := must(s.byHand.CreateVolume(ctx, &ec2.CreateVolumeInput{AvailabilityZone: &m.Zone, Size: aws.Int32(1)}))(t).VolumeId
	device := aws.String("/dev/xvdf")
	must(s.byHand.AttachVolume(ctx, &ec2.AttachVolumeInput{InstanceId: &i.id, VolumeId: theirs, Device: device}))(t)
	must(s.byHand.ModifyInstanceAttribute(ctx, &ec2.ModifyInstanceAttributeInput{
		InstanceId: &i.id, BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{
			{DeviceName: device, Ebs: &types.EbsInstanceBlockDeviceSpecification{DeleteOnTermination: aws.Bool(true)}},
		},
	}))(t)
	c.Must(c.Provider().Delete(ctx, m.Ref))
	// This fails if the volume has gone with the instance.
	must(s.byHand.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: theirs}))(t)
}

func (s *site) checkAdoption(t *testing.T, c *providertest.Cluster) {
	ctx, planned := t.Context(), c.Resolve(1)[0]
	m, adopter := c.Ensure(planned)[0], c.Provider().(provider.Adopter)
	_, err := adopter.Find(ctx, planned.Spec)
	expectError(t, err, "carries the mark")

	i := must(lookUp(ctx, s.byHand, 0, idOf(m.Ref)))(t)[0]
	c.Must(writeTags(ctx, s.byHand, nil, append(slices.Collect(maps.Keys(tagset.OfMark(m.Mark))), tagset.Unfinished), i.id, i.rootVolume()))
	c.Expect()
	c.Must(adopter.Adopt(ctx, must(adopter.Find(ctx, planned.Spec))(t)))
	// Nothing says any more that its user data was a throwaway.
	m.Unfinished, m.KeysAtProvider = false, true
	c.Expect(m)
}

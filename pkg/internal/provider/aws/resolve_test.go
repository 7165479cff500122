package aws

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
)

func TestOfficialSchematic(t *testing.T) {
	if id := talos.NewSchematic(new(Provider).Platform().Extensions).ID(); id != officialSchematic {
		t.Errorf("a pool without extensions has the schematic %s, and the official AMI %s", id, officialSchematic)
	}
}

// The lab has one VPC, with all of its subnets inside network.cidr.
func TestRefusalsOfTheNetwork(t *testing.T) {
	pool := &api.Pool{Name: "gpu", InstanceType: "g5.xlarge", SubnetID: "subnet-1", SecurityGroupIDs: []string{"sg-1"}}
	c := &api.Cluster{Network: api.Network{CIDR: netip.MustParsePrefix("10.0.0.0/24")}, AWS: &api.AWS{Region: "eu-west-1", AMI: "ami-1"}}
	s := &survey{catalog: catalog{
		types:   map[string]types.InstanceTypeInfo{"g5.xlarge": {}},
		offered: map[string][]string{"g5.xlarge": {"eu-west-1b"}},
		subnets: map[string]types.Subnet{"subnet-1": {VpcId: aws.String("vpc-1"), CidrBlock: aws.String("10.0.0.0/20"), AvailabilityZone: aws.String("eu-west-1a")}},
		groups:  map[string]types.SecurityGroup{"sg-1": {VpcId: aws.String("vpc-2")}},
	}}
	_, refusals := New(c, cluster.Owner{}, nil).Resolve([]cluster.Spec{{Pool: pool}, {Pool: pool}}, cluster.Inventory{Detail: s})
	want := []string{"sg-1 belongs to vpc-2", "is outside network.cidr", "does not offer g5.xlarge", "has no AMI ami-1"}
	if !slices.EqualFunc(refusals, want, func(r cluster.Refusal, text string) bool { return strings.Contains(r.Reason, text) }) {
		t.Errorf("refusals are %+v; want %q", refusals, want)
	}
}

func TestTheGroupAdmitsListedMachinesOutsideTheNetwork(t *testing.T) {
	c := &api.Cluster{
		Network: api.Network{CIDR: netip.MustParsePrefix("10.0.0.0/16")}, AWS: &api.AWS{},
		Workers: api.Workers{{Name: "gpu", Machines: []api.Machine{{Name: "gpu-1", Address: netip.MustParseAddr("192.0.2.21")}}}},
	}
	if drift := New(c, cluster.Owner{}, nil).groupDrift("vpc-1", types.SecurityGroup{GroupId: aws.String("sg-1")}); !slices.Contains(drift, "allow all from 192.0.2.21/32") {
		t.Errorf("an empty group has the drift %q", drift)
	}
}

// threeZones has the subnets a, b and c in zones of the same names.
func threeZones() (*survey, *api.Pool) {
	s := &survey{catalog: catalog{subnets: map[string]types.Subnet{}}, latest: map[string]*instance{}}
	pool := &api.Pool{Name: "w", InstanceType: "m5.large", SubnetIDs: []string{"a", "b", "c"}}
	for _, id := range pool.SubnetIDs {
		s.subnets[id] = types.Subnet{AvailabilityZone: &id, VpcId: aws.String("vpc-1"), CidrBlock: aws.String("10.0.0.0/24")}
	}
	return s, pool
}

// spreadOf takes a word for each machine: its zone, "+" for a new one, or "t" for a new temporary one. After "+" comes
// the zone of its predecessor, and after a zone "?" if the machine is unfinished. It returns the zones of all.
func spreadOf(words []string) (zones string) {
	s, pool := threeZones()
	var want []cluster.Spec
	for n, word := range words {
		m := cluster.Spec{Name: fmt.Sprint(n), Pool: pool, Temporary: word == "t"}
		if word[0] == '+' {
			s.latest[m.Name] = &instance{zone: word[1:]}
		} else if !m.Temporary {
			m.Existing = &cluster.Machine{Host: word[:1], Unfinished: strings.HasSuffix(word, "?")}
		}
		want = append(want, m)
	}
	placed := s.spread(want)
	for _, m := range want {
		if zones += placed[m.Name]; m.Existing != nil {
			zones += m.Existing.Host
		}
	}
	return zones
}

func TestSpread(t *testing.T) {
	for given, want := range map[string]string{
		"+ + + + +": "abcab", "a a + + +": "aabcb", "+ a b": "cab", "+ + a?": "bca", "z + +": "zab",
		"+a +a +a t": "abca", "+c +c +b +a": "ccba", "a b c +c": "abcc", "a +a": "ab", "+b +": "ba",
	} {
		if got := spreadOf(strings.Fields(given)); got != want {
			t.Errorf("%s gives %s; want %s", given, got, want)
		}
	}
}

// A client token holds only within a zone, so another choice would launch a machine twice.
func TestSpreadIsTheSameWhateverIsListedOfAKilledRun(t *testing.T) {
	kinds := []string{"+", "+a", "+b", "+c", "a", "b", "c"}
	const machines = 4
	for combination := range 7 * 7 * 7 * 7 {
		var words []string
		for rest := combination; len(words) < machines; rest /= len(kinds) {
			words = append(words, kinds[rest%len(kinds)])
		}
		first := spreadOf(words)
		for listed := range 1 << machines {
			later := slices.Clone(words)
			for n, word := range words {
				if word[0] == '+' && listed&(1<<n) != 0 {
					later[n] = first[n:n+1] + "?"
				}
			}
			if got := spreadOf(later); got != first {
				t.Fatalf("%q gives %s, and then %q gives %s", words, first, later, got)
			}
		}
	}
}

func TestRefusalsOfSubnetsTypesAndTargetGroups(t *testing.T) {
	group := func(kind elbtypes.TargetTypeEnum, vpc string) func(*survey, *api.Pool) {
		return func(s *survey, pool *api.Pool) {
			pool.TargetGroupARN = "arn"
			s.targetGroups = map[string]*targetGroup{"arn": {TargetGroup: elbtypes.TargetGroup{TargetType: kind, VpcId: &vpc}}}
		}
	}
	kind := func(arch types.ArchitectureType, nvme types.EbsNvmeSupport) func(*survey, *api.Pool) {
		return func(s *survey, pool *api.Pool) {
			pool.EtcdVolume = &api.EtcdVolume{Size: 8}
			s.types["m5.large"] = types.InstanceTypeInfo{
				ProcessorInfo: &types.ProcessorInfo{SupportedArchitectures: []types.ArchitectureType{arch}}, EbsInfo: &types.EbsInfo{NvmeSupport: nvme},
			}
		}
	}
	subnet := func(zone, vpc string) func(*survey, *api.Pool) {
		return func(s *survey, _ *api.Pool) {
			s.subnets["c"] = types.Subnet{AvailabilityZone: &zone, VpcId: &vpc, CidrBlock: aws.String("10.0.0.0/24")}
		}
	}
	for want, change := range map[string]func(*survey, *api.Pool){
		"has no subnet b":                  func(s *survey, _ *api.Pool) { delete(s.subnets, "b") },
		"a and c are both in a":            subnet("a", "vpc-1"),
		"choose them from one VPC":         subnet("c", "vpc-2"),
		"c, does not offer m5.large":       func(s *survey, _ *api.Pool) { s.offered["m5.large"] = []string{"a", "b"} },
		"there is no target group":         func(_ *survey, pool *api.Pool) { pool.TargetGroupARN = "arn" },
		"has the target type ip":           group("ip", "vpc-1"),
		"belongs to vpc-2":                 group("instance", "vpc-2"),
		"there is no Talos":                kind("arm64_mac", "required"),
		"is x86_64, and m5.large is arm64": kind("arm64", "required"),
		"choose a Nitro type":              kind("x86_64", "unsupported"),
	} {
		s, pool := threeZones()
		s.types, s.offered = map[string]types.InstanceTypeInfo{"m5.large": {}}, map[string][]string{"m5.large": pool.SubnetIDs}
		s.images = map[string]types.Image{"ami-1": {State: "available", Architecture: "x86_64"}}
		change(s, pool)
		c := &api.Cluster{Network: api.Network{CIDR: netip.MustParsePrefix("10.0.0.0/16")}, AWS: &api.AWS{AMI: "ami-1"}}
		_, refusals := New(c, cluster.Owner{}, nil).Resolve([]cluster.Spec{{Pool: pool}}, cluster.Inventory{Detail: s})
		if len(refusals) != 1 || !strings.Contains(refusals[0].Reason, want) {
			t.Errorf("refusals are %+v; want %q", refusals, want)
		}
	}
}

func TestTheMostDisksFitIntoTwoTags(t *testing.T) {
	pool := &api.Pool{EtcdVolume: &api.EtcdVolume{}}
	for n := range 20 {
		pool.DataDisks = append(pool.DataDisks, api.DataDisk{Name: fmt.Sprintf("%020d", n)})
	}
	for _, etcd := range []*api.EtcdVolume{pool.EtcdVolume, nil} {
		pool.EtcdVolume = etcd
		i := &instance{tags: diskNotes(pool)}
		if got := i.disks(); len(i.tags) != 2 || len(i.tags[keyDisks+"1"]) > maxValue || !slices.Equal(got, disksOf(pool)) || got[len(got)-1].device != "/dev/sdz" {
			t.Errorf("the tags %v give %v", i.tags, got)
		}
	}
}

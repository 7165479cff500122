package aws

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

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

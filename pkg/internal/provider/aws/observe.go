package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// A survey is the Detail of an inventory.
type survey struct {
	catalog
	// instances and volumes are the cluster's by id, and ourGroups by VPC.
	instances map[string]*instance
	volumes   map[string]types.Volume
	ourGroups map[string]types.SecurityGroup
	// latest has the last instance of each of the cluster's names, even if it is terminated.
	latest map[string]*instance
}

// Observe implements provider.Provider.
func (p *Provider) Observe(ctx context.Context, known []cluster.Ref) (cluster.Inventory, error) {
	for _, m := range known {
		if zone, _ := locate(m); zone != "" && !strings.HasPrefix(zone, p.settings.Region) {
			return cluster.Inventory{}, hint.With(fmt.Errorf("%s is in %s, and aws.region is %s", m.Name, zone, p.settings.Region), "a cluster cannot move; put the region back")
		}
	}
	c, err := p.client(ctx, "")
	if err != nil {
		return cluster.Inventory{}, err
	}
	s := &survey{instances: map[string]*instance{}, latest: map[string]*instance{}}
	var all []*instance
	reads, reading := errgroup.WithContext(ctx)
	p.readCatalog(reading, c, &s.catalog, reads)
	reads.Go(func() (err error) { s.volumes, err = listVolumes(reading, c, p.ours()); return err })
	reads.Go(func() (err error) { s.targetGroups, err = p.readTargetGroups(reading); return err })
	reads.Go(func() (err error) { s.ourGroups, err = p.listOurGroups(reading, c); return err })
	reads.Go(func() (err error) {
		if all, err = listWith(reading, c, known); err != nil {
			return err
		}
		names := p.named(instanceType)
		for _, i := range all {
			if i.tags[tagset.Cluster] != "" {
				names = append(names, string(i.InstanceType))
			}
		}
		s.types, err = p.listTypes(reading, c, names)
		return err
	})
	if err := reads.Wait(); err != nil {
		return cluster.Inventory{}, err
	}

	have := cluster.Inventory{Detail: s, Flavors: map[string]cluster.Size{}, Zones: map[string]string{}}
	for _, pool := range p.cluster.Pools() {
		if ids := subnetsOf(pool); len(ids) == 1 {
			have.Zones[pool.Name] = s.zoneOf(ids[0])
		}
	}
	for name, kind := range s.types {
		have.Flavors[name] = sizeOf(kind)
	}
	for _, i := range all {
		mark, marked := i.tags.Mark()
		if last := s.latest[mark.Name()]; i.tags.IsOf(p.owner) && (last == nil || last.launchNumber() < i.launchNumber()) {
			s.latest[mark.Name()] = i
		}
		switch {
		case i.state == terminated:
		case i.tags.IsOf(p.owner):
			s.instances[i.id] = i
			have.Machines = append(have.Machines, p.machine(i, s.volumes))
		default:
			have.Foreign = append(have.Foreign, cmp.Or(i.tags[keyName], i.id))
			if marked && mark.Cluster == p.owner.Cluster {
				have.NameConflicts = append(have.NameConflicts, p.machine(i, nil))
			}
		}
	}
	// From another account every machine would look as if it were gone.
	if len(known) > 0 && len(s.instances)+len(s.ourGroups)+len(s.subnets) == 0 {
		return cluster.Inventory{}, hint.With(errors.New("this AWS account has none of the cluster's instances, security groups or subnets"),
			"check the credentials and aws.profile; if all of them were deleted, set subnet_id to a subnet that exists")
	}
	slices.SortFunc(have.Machines, func(a, b cluster.Machine) int { return cmp.Compare(a.Name, b.Name) })
	vpcs := vpcsOf(slices.Collect(maps.Values(s.instances)))
	for _, vpc := range vpcs {
		have.Drift = append(have.Drift, p.groupDrift(vpc, s.ourGroups[vpc])...)
	}
	for _, vpc := range slices.Sorted(maps.Keys(s.ourGroups)) {
		if len(vpcs) > 0 && !slices.Contains(vpcs, vpc) {
			have.Leftovers = append(have.Leftovers, "the security group in "+vpc)
		}
	}
	return have, nil
}

// listWith lists the region's instances, and asks for each known one that the listing lacks.
func listWith(ctx context.Context, c *ec2.Client, known []cluster.Ref) ([]*instance, error) {
	all, err := listInstances(ctx, c)
	if err != nil {
		return nil, err
	}
	listed := index(all, func(i *instance) *string { return &i.id })
	var missing []string
	for _, m := range known {
		if listed[idOf(m)] == nil {
			missing = append(missing, idOf(m))
		}
	}
	late, err := lookUp(ctx, c, listingDelay, distinct(missing)...)
	return append(slices.Collect(maps.Values(listed)), late...), err
}

func vpcsOf(all []*instance) (vpcs []string) {
	for _, i := range all {
		if i.state != terminated {
			vpcs = append(vpcs, aws.ToString(i.VpcId))
		}
	}
	return distinct(vpcs)
}

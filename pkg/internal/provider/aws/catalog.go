package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Sidero Labs publishes an AMI of each Talos release in each region, built with one extension.
const (
	officialOwner     = "540036508848"
	officialExtension = "siderolabs/ecr-credential-provider"
	officialSchematic = "10e276a06c1f86b182757a962258ac00655d3425e5957f617bdc82f06894e39b"
)

// A catalog is what the region has of the things that cluster.yaml names, each by its name or id.
type catalog struct {
	types   map[string]types.InstanceTypeInfo
	subnets map[string]types.Subnet
	keys    map[string]types.KeyPairInfo
	groups  map[string]types.SecurityGroup
	images  map[string]types.Image
	// offered holds each type's zones.
	offered map[string][]string
	// targetGroups are by ARN.
	targetGroups map[string]*targetGroup
}

// named returns the distinct values that the pools give to a key.
func (p *Provider) named(key func(*api.Pool) []string) (values []string) {
	for _, pool := range p.cluster.Pools() {
		values = append(values, key(pool)...)
	}
	return distinct(values)
}

func distinct(values []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(values))), func(value string) bool { return value == "" })
}

// imageKey returns what the AMI of a version is looked up by.
func (p *Provider) imageKey(version api.Version, arch string) string {
	return cmp.Or(p.settings.AMI, fmt.Sprintf("talos-%s-%s-%s", version, p.settings.Region, arch))
}

// readCatalog makes one call for each kind of thing. It leaves the types to the caller, who knows those that run.
func (p *Provider) readCatalog(ctx context.Context, c *ec2.Client, into *catalog, reads *errgroup.Group) {
	read := func(key func(*api.Pool) []string, list func([]string) error) {
		reads.Go(func() error {
			for chunk := range slices.Chunk(p.named(key), filterValues) {
				if err := list(chunk); err != nil {
					return err
				}
			}
			return nil
		})
	}
	*into = catalog{
		subnets: map[string]types.Subnet{}, keys: map[string]types.KeyPairInfo{}, groups: map[string]types.SecurityGroup{},
		images: map[string]types.Image{}, offered: map[string][]string{},
	}
	read(subnetsOf, func(ids []string) error {
		found, err := listSubnets(ctx, c, ids...)
		maps.Copy(into.subnets, index(found, func(s types.Subnet) *string { return s.SubnetId }))
		return err
	})
	read(func(pool *api.Pool) []string { return []string{pool.KeyName} }, func(names []string) error {
		found, err := c.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: []types.Filter{filter("key-name", names...)}})
		if err == nil {
			maps.Copy(into.keys, index(found.KeyPairs, func(k types.KeyPairInfo) *string { return k.KeyName }))
		}
		return explain(err, "list the key pairs")
	})
	read(func(pool *api.Pool) []string { return pool.SecurityGroupIDs }, func(ids []string) error {
		found, err := listGroups(ctx, c, filter("group-id", ids...))
		maps.Copy(into.groups, index(found, func(g types.SecurityGroup) *string { return g.GroupId }))
		return err
	})
	read(instanceType, func(names []string) error {
		pages := ec2.NewDescribeInstanceTypeOfferingsPaginator(c, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{filter("instance-type", names...)},
		})
		found, err := collect(ctx, "zones of the instance types", pages,
			func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
				return page.InstanceTypeOfferings
			})
		for _, offer := range found {
			into.offered[string(offer.InstanceType)] = append(into.offered[string(offer.InstanceType)], aws.ToString(offer.Location))
		}
		return err
	})
	read(func(pool *api.Pool) []string {
		// The type's architecture is being read at the same time.
		version := cmp.Or(pool.TalosVersion, p.cluster.Talos.Version)
		return []string{p.imageKey(version, amd64), p.imageKey(version, arm64)}
	}, func(keys []string) error {
		// Anyone may publish an AMI of any name, so only the owner tells the official one.
		input := &ec2.DescribeImagesInput{Owners: []string{officialOwner}, Filters: []types.Filter{filter("name", keys...)}}
		key := func(image types.Image) *string { return image.Name }
		if p.settings.AMI != "" {
			input = &ec2.DescribeImagesInput{Filters: []types.Filter{filter("image-id", keys...)}}
			key = func(image types.Image) *string { return image.ImageId }
		}
		input.IncludeDeprecated = aws.Bool(true)
		found, err := collect(ctx, "AMIs", ec2.NewDescribeImagesPaginator(c, input), func(page *ec2.DescribeImagesOutput) []types.Image { return page.Images })
		maps.Copy(into.images, index(found, key))
		return err
	})
}

func instanceType(pool *api.Pool) []string {
	names := []string{pool.InstanceType}
	for _, override := range pool.Overrides {
		names = append(names, override.InstanceType)
	}
	return names
}

func listSubnets(ctx context.Context, c *ec2.Client, ids ...string) ([]types.Subnet, error) {
	pages := ec2.NewDescribeSubnetsPaginator(c, &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter("subnet-id", ids...)}})
	return collect(ctx, "subnets", pages, func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}

// listTypes also notes their sizes.
func (p *Provider) listTypes(ctx context.Context, c *ec2.Client, names []string) (map[string]types.InstanceTypeInfo, error) {
	byName := map[string]types.InstanceTypeInfo{}
	for chunk := range slices.Chunk(distinct(names), filterValues) {
		pages := ec2.NewDescribeInstanceTypesPaginator(c, &ec2.DescribeInstanceTypesInput{Filters: []types.Filter{filter("instance-type", chunk...)}})
		found, err := collect(ctx, "instance types", pages, func(page *ec2.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			byName[string(t.InstanceType)] = t
			if t.VCpuInfo != nil && t.MemoryInfo != nil {
				size := sizeOf(t)
				p.sizes.Store(size.Flavor, cluster.Size{Cores: size.Cores, Memory: size.Memory})
			}
		}
	}
	return byName, nil
}

// rootSize returns the size of an AMI's root volume, or 0 if it does not say.
func rootSize(image types.Image) api.GiB {
	for _, device := range image.BlockDeviceMappings {
		if device.Ebs != nil && aws.ToString(device.DeviceName) == aws.ToString(image.RootDeviceName) {
			return api.GiB(aws.ToInt32(device.Ebs.VolumeSize))
		}
	}
	return 0
}

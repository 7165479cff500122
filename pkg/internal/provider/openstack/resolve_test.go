package openstack

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

type soundNetwork struct{}

func (soundNetwork) Warnings() []string                             { return nil }
func (soundNetwork) Changes(cluster.Mark) []cluster.Change          { return nil }
func (soundNetwork) Refusals(_, _ []cluster.Mark) []cluster.Refusal { return nil }

// A scene has one machine in az2 that is as its pool says, in a project with room for ten.
type scene struct {
	*survey
	config *api.Cluster
	pool   *api.Pool
	server *server
	// count machines are wanted.
	count             int
	replace, snapshot bool
}

func (s *scene) resolve() ([]cluster.Resolved, []cluster.Refusal) {
	p := New(s.config, "", s.server.mark().Owner, nil)
	m := cluster.Machine{Ref: cluster.Ref{Name: "prod-w-01", UUID: "one"}, Mark: s.server.mark(), Host: "az2", Size: cluster.Size{Flavor: "small", Disk: 20}}
	have := cluster.Inventory{Machines: []cluster.Machine{m}}
	if !s.snapshot {
		have.Detail = s.survey
	}
	var want []cluster.Spec
	for n := 1; n <= s.count; n++ {
		spec := cluster.Spec{Pool: s.pool, Mark: m.Mark}
		spec.Mark.Number = n
		spec.Name = spec.Mark.Name()
		if n == 1 && !s.replace {
			spec.Existing = &m
		}
		want = append(want, spec)
	}
	return p.Resolve(want, have)
}

func newScene() *scene {
	const policy = "soft-anti-affinity"
	mark := cluster.Mark{Owner: cluster.Owner{Cluster: "prod", Identity: "abc"}, Pool: "w", Number: 1}
	v := &server{ID: "one", Status: statusActive, Metadata: tagset.OfMark(mark), Volumes: []attachedVolume{{"boot", true}}}
	v.Flavor.Name, v.Flavor.VCPUs, v.Flavor.RAM = "small", 2, 4096
	v.Metadata[keyVolume+"0"], v.Metadata[keyPolicy], v.Metadata[keyFlavorID], v.Metadata[keyFlavorName] = "boot", policy, "1", "small"
	boot := &volume{ID: "boot", Size: 20, VolumeType: "hdd", Metadata: tagset.OfMark(mark)}
	boot.Metadata[keyRole] = roleBoot
	s := &survey{
		servers: map[string]*server{v.ID: v}, volumes: []*volume{boot}, network: soundNetwork{}, surveyed: true,
		groups: []group{{Name: "prod-w." + policy + ".pools.abc", Members: []string{v.ID}}},
		catalog: catalog{
			flavors: []flavor{{ID: "1", Name: "small", VCPUs: 2, RAM: 4096, Disk: 20}, {ID: "2", Name: "bare", VCPUs: 4, RAM: 8192, Swap: 512}},
			zones:   []string{"az1", "az2"}, hasVolumes: true, volumeTypes: map[string]string{"hdd": "hdd", "7": "hdd", "ssd": "ssd"},
		},
	}
	c, b := &s.compute, &s.storage
	c.TotalInstancesUsed, c.TotalCoresUsed, c.TotalRAMUsed, c.TotalServerGroupsUsed, b.TotalVolumesUsed, b.TotalGigabytesUsed = 1, 2, 4096, 1, 1, 20
	c.MaxTotalInstances, c.MaxTotalCores, c.MaxTotalRAMSize, c.MaxServerGroups, c.MaxServerGroupMembers = 10, 20, 40960, -1, 10
	b.MaxTotalVolumes, b.MaxTotalVolumeGigabytes = 10, 200
	return &scene{
		survey: s, server: v, count: 1, pool: &api.Pool{Name: "w", Count: 1, Flavor: "small", Disk: 20},
		config: &api.Cluster{OpenStack: &api.OpenStack{ServerGroupPolicy: policy}},
	}
}

func TestResolve(t *testing.T) {
	for name, tt := range map[string]struct {
		edit func(*scene)
		// changes end in "!" if they cost a replacement. Each of refusals is a part of one.
		changes, zones     string
		refusals, warnings []string
	}{
		"no change":              {edit: func(*scene) {}},
		"flavor and type by id":  {edit: func(s *scene) { s.pool.Flavor, s.pool.Volume.Type = "1", "7" }},
		"a retired flavor stays": {edit: func(s *scene) { s.pool.Flavor, s.flavors = "1", nil }},
		"resized by hand":        {edit: func(s *scene) { s.pool.Flavor, s.server.Flavor.Name = "1", "bare" }, changes: "flavor bare -> 1!"},
		"all that is fixed": {
			edit: func(s *scene) {
				*s.pool = api.Pool{Name: "w", Flavor: "bare", Disk: 30, AvailabilityZone: "az1", ServerGroupPolicy: "affinity",
					Volume: api.Volume{Type: "ssd"}, DataDisks: []api.DataDisk{{Name: "ceph", Size: 5}}}
			},
			changes: "availability_zone az2 -> az1! flavor small -> bare! server_group_policy soft-anti-affinity -> affinity! " +
				"disk 20 -> 30! volume.type hdd -> ssd! data_disks ceph size none -> 5!",
		},
		"to the flavor's disk": {edit: func(s *scene) { s.pool.Disk = 0 }, changes: "disk 20 -> none!"},
		"from the snapshot": {
			edit: func(s *scene) {
				s.snapshot, s.count, s.pool.Flavor, s.pool.Disk, s.config.OpenStack.AvailabilityZone = true, 2, "x", 30, "az9"
			},
			changes: "availability_zone az2 -> az9! flavor small -> x! disk 20 -> 30!", zones: "az2 az9",
		},
		"cloud_tags": {edit: func(s *scene) { s.config.CloudTags = map[string]string{"a": "b"} }, changes: "cloud_tags a"},
		"bad cloud_tags": {
			edit: func(s *scene) {
				s.replace, s.pool.CloudTags = true, map[string]string{"a/b": "", "long": strings.Repeat("x", 256), tagset.Pool: "x"}
			},
			refusals: []string{"a/b", "long", "ownership mark"},
		},
		"spread":                    {edit: func(s *scene) { s.count, s.config.OpenStack.SpreadZones = 4, true }, zones: "az2 az1 az1 az2"},
		"a replacement stays there": {edit: func(s *scene) { s.count, s.replace, s.config.OpenStack.SpreadZones = 2, true, true }, zones: "az2 az1"},
		"all unknowns at once": {
			edit: func(s *scene) {
				s.replace, s.pool.Flavor, s.pool.AvailabilityZone, s.pool.Volume.Type = true, "huge", "az9", "tape"
			},
			refusals: []string{"one of bare, small", "one of az1, az2", "one of hdd, ssd"},
		},
		"no disk at all":       {edit: func(s *scene) { s.replace, s.pool.Flavor, s.pool.Disk = true, "bare", 0 }, refusals: []string{"set disk"}},
		"swap before etcd":     {edit: func(s *scene) { s.replace, s.pool.Flavor, s.pool.EtcdVolume = true, "bare", &api.EtcdVolume{Size: 1} }, refusals: []string{"swap"}},
		"no Cinder":            {edit: func(s *scene) { s.replace, s.hasVolumes = true, false }, refusals: []string{"no block storage"}},
		"the quota just fits":  {edit: func(s *scene) { s.count, s.replace = 10, true }},
		"over quota, unharmed": {edit: func(s *scene) { s.compute.MaxTotalCores, s.compute.MaxServerGroupMembers = 0, 0 }},
		"one too many": {
			edit:     func(s *scene) { s.count = 11 },
			refusals: []string{"10 members", "instances is 10, with 1 in use, and this needs 10 more", "cores", "ram", "volumes", "gigabytes"},
		},
		"a new policy needs a group": {
			edit:     func(s *scene) { s.replace, s.pool.ServerGroupPolicy, s.compute.MaxServerGroups = true, "affinity", 1 },
			refusals: []string{"server_groups"},
		},
		"a quota of 0 may be none": {
			edit: func(s *scene) {
				c := &s.compute
				s.count, c.MaxTotalCores, c.MaxTotalRAMSize, c.MaxServerGroups, c.MaxServerGroupMembers = 2, 0, 0, 0, 0
				s.groups = nil
			},
			warnings: []string{"quota of cores, ram, server_group_members, server_groups is 0"},
		},
		"but not that of instances": {edit: func(s *scene) { s.count, s.compute.MaxTotalInstances = 2, 0 }, refusals: []string{"instances is 0"}},
		"no group, and no limit on it": {
			edit: func(s *scene) {
				s.count, s.replace, s.pool.ServerGroupPolicy, s.compute.MaxServerGroupMembers, s.compute.MaxServerGroups = 3, true, "none", 1, 1
			},
		},
		"leaving a group":                 {edit: func(s *scene) { s.pool.ServerGroupPolicy = "none" }, changes: "server_group_policy soft-anti-affinity -> none!"},
		"made in no group":                {edit: func(s *scene) { s.config.OpenStack.ServerGroupPolicy, s.server.Metadata[keyPolicy] = "none", "" }},
		"adopted in no group":             {edit: func(s *scene) { s.server.Metadata[keyAdopted], s.server.Metadata[keyPolicy] = "one", "" }},
		"a type by name needs no catalog": {edit: func(s *scene) { s.pool.Volume.Type, s.catalog, s.surveyed = "hdd", catalog{}, false }},
		"locked":                          {edit: func(s *scene) { s.count, s.server.Locked = 0, true }, refusals: []string{"unlock"}},
		"foreign volume":                  {edit: func(s *scene) { s.server.Volumes, s.replace = []attachedVolume{{"a", false}, {"b", true}}, true }, refusals: []string{"volume b"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			tt.edit(s)
			resolved, refusals := s.resolve()
			var changes, zones, warnings []string
			for _, r := range resolved {
				zones, warnings = append(zones, r.Host), append(warnings, r.Warnings...)
				for _, c := range r.Changes {
					changes = append(changes, c.Text+map[cluster.Cost]string{cluster.Replacement: "!"}[c.Cost])
				}
			}
			if got := strings.Join(changes, " "); got != tt.changes || len(resolved) != s.count {
				t.Errorf("%d machines with the changes %q; want %d with %q", len(resolved), got, s.count, tt.changes)
			}
			if got := strings.Join(zones, " "); tt.zones != "" && got != tt.zones {
				t.Errorf("the zones are %q; want %q", got, tt.zones)
			}
			if !slices.EqualFunc(warnings, tt.warnings, strings.Contains) {
				t.Errorf("the warnings are %q; want %q", warnings, tt.warnings)
			}
			if !slices.EqualFunc(refusals, tt.refusals, func(r cluster.Refusal, part string) bool { return strings.Contains(r.Reason, part) }) {
				t.Errorf("the refusals are %v; want %q", refusals, tt.refusals)
			}
		})
	}
}

package openstack

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

func TestWhichVolumesAreAdopted(t *testing.T) {
	mark := cluster.Mark{Owner: cluster.Owner{Cluster: "prod", Identity: "abc"}, Pool: "w", Number: 1}
	another := mark
	another.Identity = "def"
	osd, two := []api.DataDisk{{Name: "osd", Size: 5}}, []api.DataDisk{{Name: "x", Size: 5}, {Name: "y", Size: 5}}
	// The server has vda, vdb and vdc, of 5 GiB each.
	for name, tt := range map[string]struct {
		pool api.Pool
		edit func(b, c *volume)
		want string
	}{
		"only what the pool describes":   {want: "boot=a"},
		"in the order of the devices":    {pool: api.Pool{DataDisks: two}, want: "boot=a data-x=b data-y=c"},
		"etcd's is the second":           {pool: api.Pool{EtcdVolume: &api.EtcdVolume{Size: 5}, DataDisks: osd}, want: "boot=a data-osd=c etcd=b"},
		"and no other":                   {pool: api.Pool{EtcdVolume: &api.EtcdVolume{Size: 5}}, edit: func(b, _ *volume) { b.Size = 6 }, want: "its second disk is not"},
		"nor one that is named for data": {pool: api.Pool{EtcdVolume: &api.EtcdVolume{Size: 5}, DataDisks: osd}, edit: func(b, _ *volume) { b.Name = "prod-w-01-data-osd" }, want: "its second disk is not"},
		"no guessing":                    {pool: api.Pool{DataDisks: osd}, want: "it has 2 further volumes of 5 GiB, and data_disks has 1"},
		"a name decides":                 {pool: api.Pool{DataDisks: osd}, edit: func(_, c *volume) { c.Name = "prod-w-01-data-osd" }, want: "boot=a data-osd=c"},
		"a claim's":                      {pool: api.Pool{DataDisks: osd}, edit: func(b, _ *volume) { b.Metadata = metadata{"cinder.csi.openstack.org/cluster": "k"} }, want: "boot=a data-osd=c"},
		"a claim's by its name":          {pool: api.Pool{DataDisks: two}, edit: func(b, _ *volume) { b.Name = "pvc-1" }, want: "it has 1 further"},
		"another cluster's":              {pool: api.Pool{DataDisks: osd}, edit: func(b, _ *volume) { b.Metadata = tagset.OfMark(another) }, want: "boot=a data-osd=c"},
		"marked by a killed run":         {pool: api.Pool{DataDisks: two}, edit: func(b, _ *volume) { b.Metadata = tagset.OfMark(mark) }, want: "boot=a data-x=b data-y=c"},
		"shared": {
			pool: api.Pool{DataDisks: osd}, want: "boot=a data-osd=c",
			edit: func(b, _ *volume) { b.Attachments = append(b.Attachments, volumes.Attachment{ServerID: "other"}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			var attached []*volume
			for _, id := range []string{"c", "b", "a"} {
				attached = append(attached, &volume{ID: id, Size: 5, Attachments: []volumes.Attachment{{ServerID: "one", Device: "/dev/vd" + id}}})
			}
			if tt.edit != nil {
				tt.edit(attached[1], attached[0])
			}
			roles, err := (&server{ID: "one", Name: "prod-w-01", Image: ""}).matchVolumes(attached, mark, &tt.pool)
			var got []string
			for _, role := range slices.Sorted(maps.Keys(roles)) {
				got = append(got, role+"="+roles[role].ID)
			}
			if err == nil && strings.Join(got, " ") != tt.want || err != nil && !strings.HasPrefix(fmt.Sprint(err), tt.want) {
				t.Errorf("got %v and the error %v; want %s", got, err, tt.want)
			}
		})
	}
}

//go:build linux

package proxmox

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
)

func (s *site) checkDataDisks(t *testing.T, c *providertest.Cluster) {
	m := joined(t, c)
	byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"scsi2": "local-lvm:5"})
	c.Pool.DataDisks = []api.DataDisk{{Name: "osd", Size: 10}}
	var writes atomic.Int32
	s.relay.with(nil, func(r *http.Request) bool {
		return isWrite(r) && writes.Add(1) == 2 // the answer to the call that adds the disk is lost
	}, func() { c.Apply(1) })

	v, _, err := c.Provider().(*Provider).read(t.Context(), m.Host, stampOf(m).id)
	c.Must(err)
	if disks := v.disks(); len(disks) != 3 || disks[1].size != 5*gib || disks[1].ours || disks[2].slot != "scsi3" || !disks[2].ours {
		t.Errorf("the disks are %+v", disks)
	}
	c.WithoutWrites(func() { expectError(t, c.Provider().Delete(t.Context(), m.Ref), "(scsi2), which we did not make") })
	byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"delete": "scsi2"})
	c.WithoutWrites(func() { expectError(t, c.Provider().Delete(t.Context(), m.Ref), "(unused0), which we did not make") })
	byHand(t, c, http.MethodPut, pathOf(m)+"/config", params{"delete": "unused0"})
}

func (s *site) checkImages(t *testing.T, c *providertest.Cluster) {
	other := providertest.NewCluster(t, s.direct, "other")
	expect := func(c *providertest.Cluster, want ...string) {
		t.Helper()
		var versions []string
		for _, volume := range s.Inspect().Volumes {
			if strings.Contains(volume, ":import/") && strings.Contains(volume, c.Owner.Identity) {
				versions = append(versions, strings.Split(volume, "-")[1])
			}
		}
		slices.Sort(versions)
		if !slices.Equal(versions, want) {
			t.Fatalf("%s has the images %q; want %q", c.Owner.Cluster, versions, want)
		}
	}
	c.Pool.Node = "pve1"
	c.Must(other.Provider().Prepare(t.Context(), other.Resolve(1)))
	c.Must(c.Provider().Prepare(t.Context(), c.Resolve(1, 2)))
	c.Image.Version = "v1.12.5"
	c.Must(c.Provider().Prepare(t.Context(), c.Resolve(1)))
	expect(c, "v1.12.5", "v1.12.6")
	c.Must(c.Provider().Prune(t.Context(), c.Resolve(1)))
	expect(c, "v1.12.5")
	c.Must(c.Provider().Prune(t.Context(), nil))
	expect(c)
	expect(other, "v1.12.6")
}

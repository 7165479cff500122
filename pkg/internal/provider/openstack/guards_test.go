//go:build openstack

package openstack

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

type object = map[string]any

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	if err := cloud.Poll(t.Context(), time.Minute, errors.New("timed out waiting for "+what), func() (bool, error) { return done(), nil }); err != nil {
		t.Fatal(err)
	}
}

// ensure prepares, and returns the failure of Ensure.
func ensure(ctx context.Context, c *providertest.Cluster, m cluster.Resolved) error {
	p := c.Provider()
	c.Must(p.Prepare(ctx, []cluster.Resolved{m}))
	_, err := p.Ensure(ctx, m, c.MachineConfig(m.Name))
	return err
}

func (s *site) checkFailedBuilds(t *testing.T, c *providertest.Cluster) {
	c.Pool.Disk = 20
	refused := c.Resolve(1)[0]
	s.Fault("quota", "instances", "0")
	want := []cluster.Spec{refused.Spec}
	if _, refusals := c.Provider().Resolve(want, c.Survey(want, c.Observe())); len(refusals) != 1 {
		t.Errorf("a full quota gives the refusals %v", refusals)
	}
	expectError(t, ensure(t.Context(), c, refused), "Quota exceeded")
	s.Fault("clear")
	c.Expect()
	before := s.holdings(t)

	c.Pool.Flavor, c.Pool.Disk = "too-big", 20
	expectError(t, ensure(t.Context(), c, c.Resolve(1)[0]), "No valid host")
	c.Expect()
	if after := s.holdings(t); after != before || strings.Contains(after, "server_groups") {
		t.Errorf("a failed build leaves\n%swant\n%swith no group", after, before)
	}

	// Nova quotes the whole request for a key that it does not know.
	secret := c.MachineConfig("")
	_, err := s.nova.Post(t.Context(), s.nova.ServiceURL("servers"), object{"server": object{
		"name": "x", "flavorRef": "x", "networks": "none", "user_data": secret, "unknown": true}}, nil, nil)
	expectError(t, err, "400")
	if strings.Contains(err.Error(), base64.StdEncoding.EncodeToString(secret)[:16]) {
		t.Errorf("user data is in the error %v", err)
	}
	_, err = c.Provider().Ensure(t.Context(), refused, make([]byte, 49150))
	expectError(t, err, "is too long")
}

// killAtCreate ends an Ensure at the call that creates the server, which is "before" or "after" it takes effect.
func (s *site) killAtCreate(t *testing.T, c *providertest.Cluster, when string) {
	m := c.Resolve(1)[0]
	c.Must(c.Provider().Prepare(t.Context(), []cluster.Resolved{m}))
	p := c.Provider().(*Provider)
	services := must(p.connect(t.Context()))(t)
	must(p.ensureGroup(t.Context(), services, m.Pool))(t)
	must(services.network.Attach(t.Context(), m.Mark))(t)
	s.Fault("hold", strconv.Itoa(len(disksOf(m.Pool))+1), when)
	ctx, kill := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { _, err := p.Ensure(ctx, m, c.MachineConfig(m.Name)); ended <- err }()
	var held string
	await(t, "the held write", func() bool { held = s.Inspect().Held; return held != "" })
	kill()
	if err := <-ended; err == nil || !strings.Contains(held, "/servers") {
		t.Fatalf("Ensure was killed at %q, and gave %v", held, err)
	}
	s.Fault("clear")
}

func (s *site) checkKilledCreate(t *testing.T, c *providertest.Cluster) {
	c.Pool.Disk = 20
	s.killAtCreate(t, c, "before")
	if leftovers := c.Observe().Leftovers; !slices.Contains(leftovers, "volume lab-worker-01-boot") || !slices.Contains(leftovers, "port lab-worker-01") {
		t.Errorf("the leftovers are %q; want the volume and the port", leftovers)
	}
	c.Must(c.Provider().Prune(t.Context(), c.Resolve(1)))
	c.Expect()

	c.Pool.Flavor = "too-big"
	s.killAtCreate(t, c, "after")
	await(t, "the failed server", func() bool { return strings.Contains(strings.Join(c.Observe().Leftovers, " "), "No valid host") })
	c.Pool.Flavor = "small"
	m := c.Apply(1)[0]
	c.Expect(m)
	c.Must(c.Provider().Delete(t.Context(), m.Ref))
}

func (s *site) checkLostAnswers(t *testing.T, c *providertest.Cluster) {
	want := c.Resolve(1, 2, 3, 4)
	s.Fault("fail-requests", "25", "1")
	machines := c.Ensure(want...)
	s.Fault("clear")
	c.Must(c.Provider().Prune(t.Context(), want))
	c.Expect(machines...)
	p, deleted := c.Provider(), make(chan error)
	for _, m := range machines {
		go func() { deleted <- p.Delete(t.Context(), m.Ref) }()
	}
	for range machines {
		c.Must(<-deleted)
	}
}

func (s *site) checkDisksAndTags(t *testing.T, c *providertest.Cluster) {
	ctx := t.Context()
	c.Pool.Disk, c.Pool.EtcdVolume, c.Pool.DataDisks = 30, &api.EtcdVolume{Size: 2}, []api.DataDisk{{Name: "ceph", Size: 3}}
	c.Pool.CloudTags = map[string]string{"cost center": "7", "team": "a"}
	m := c.Apply(1)[0]
	if m.Size.Disk != 30 || !m.Public.IsValid() || m.ProviderID != "openstack:///"+m.UUID || len(s.Inspect().Disks) != 3 || len(c.Resolve(1)[0].Changes) > 0 {
		t.Fatalf("the machine is %+v, with the volumes %q and the changes %v", m, s.Inspect().Disks, c.Resolve(1)[0].Changes)
	}

	path := "servers/" + m.UUID
	byHand(t, s.nova, "POST", path+"/metadata", object{"metadata": object{"theirs": "x"}})
	c.Pool.CloudTags = map[string]string{"team": "b"}
	retagged := c.Resolve(1)
	if changes := retagged[0].Changes; !slices.Equal(changes, []cluster.Change{{Text: "cloud_tags cost center, team"}}) {
		t.Errorf("the changes are %+v", changes)
	}
	s.Fault("expire-tokens")
	c.Ensure(retagged...)
	data := must(servers.Get(ctx, s.nova, m.UUID).Extract())(t).Metadata
	if changes := c.Resolve(1)[0].Changes; data["theirs"] != "x" || data["team"] != "b" || data["cost center"] != "" || len(changes) > 0 {
		t.Errorf("the metadata are %v, with the changes %v", data, changes)
	}

	var created struct{ Volume struct{ ID string } }
	must(s.cinder.Post(ctx, s.cinder.ServiceURL("volumes"), object{"volume": object{"name": "theirs", "size": 1}}, &created, nil))(t)
	theirs := created.Volume.ID
	awaitStatus := func(status string) {
		await(t, status, func() bool {
			return byHand(t, s.cinder, "GET", "volumes/"+theirs, nil)["volume"].(object)["status"] == status
		})
	}
	awaitStatus("available")
	recent := *s.nova
	recent.Microversion = "2.85"
	byHand(t, &recent, "POST", path+"/os-volume_attachments", object{"volumeAttachment": object{"volumeId": theirs, "delete_on_termination": true}})
	awaitStatus("in-use")
	c.WithoutWrites(func() {
		if _, refusals := c.Provider().Resolve(nil, c.Observe()); len(refusals) != 1 || refusals[0].Node != m.Name {
			t.Errorf("the refusals are %v", refusals)
		}
		expectError(t, c.Provider().Delete(ctx, m.Ref), theirs+" was not made for it")
	})
	byHand(t, &recent, "PUT", path+"/os-volume_attachments/"+theirs, object{"volumeAttachment": object{"volumeId": theirs, "delete_on_termination": false}})

	byHand(t, s.nova, "DELETE", path+"/metadata/"+tagset.Identity, nil)
	c.WithoutWrites(func() {
		if err := c.Provider().Delete(ctx, m.Ref); !errors.Is(err, provider.ErrNotOwned) {
			t.Errorf("Delete of an unmarked server = %v", err)
		}
	})
	byHand(t, s.nova, "POST", path+"/metadata", object{"metadata": object{tagset.Identity: c.Owner.Identity}})

	c.Must(c.Provider().Delete(ctx, m.Ref))
	if disks := s.Inspect().Disks; len(disks) != 1 {
		t.Errorf("the volumes %q are left; want only theirs", disks)
	}
	awaitStatus("available")
	byHand(t, s.cinder, "DELETE", "volumes/"+theirs, nil)
}

// checkErrorAfterJoining does not call Joined, as a run that is killed just before it would not.
func (s *site) checkErrorAfterJoining(t *testing.T, c *providertest.Cluster) {
	c.Pool.DataDisks = []api.DataDisk{{Name: "ceph", Size: 1}}
	planned := c.Resolve(1)
	m := c.Ensure(planned...)[0]
	byHand(t, s.admin, "POST", "servers/"+m.UUID+"/action", object{"os-resetState": object{"state": "error"}})
	c.WithoutWrites(func() {
		c.Must(c.Provider().Prune(t.Context(), nil))
		c.Ensure(planned...)
	})
	c.Expect(m)
	c.Must(c.Provider().Delete(t.Context(), m.Ref))
}

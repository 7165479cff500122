//go:build openstack

package openstack

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
)

// makeByHand returns the id of something that another tool has made.
func makeByHand(t *testing.T, client *gophercloud.ServiceClient, path, kind string, thing object) string {
	t.Helper()
	var answer map[string]object
	must(client.Post(t.Context(), client.ServiceURL(path), object{kind: thing}, &answer, nil))(t)
	return answer[kind]["id"].(string)
}

// checkAdoption starts from a control plane as taloscluster makes it, with a disk of its own and a claim's.
func (s *site) checkAdoption(t *testing.T) {
	ctx := t.Context()
	config, settings := *s.config, *s.config.OpenStack
	pool := &api.Pool{Name: api.ControlPlanePool, Flavor: "1", Disk: 20, DataDisks: []api.DataDisk{{Name: "osd", Size: 2}}}
	config.Name, config.OpenStack, config.ControlPlane, settings.NodeFloatingIPs = "old", &settings, pool, api.FloatingNone
	owner := cluster.Owner{Cluster: "old", Identity: "0123456789abcdef"}
	spec := cluster.Spec{Name: "old-controlplane-01", Pool: pool, Mark: cluster.Mark{Owner: owner, Pool: pool.Name, Number: 1, Contract: "v1.12"}}
	run := func() *Provider { return New(&config, s.Dir, owner, noSecrets) }
	c := providertest.NewCluster(t, s.infra, "images")
	image := must(c.Provider().(*Provider).ensureImage(ctx, s.infra.Image))(t)

	network := makeByHand(t, s.neutron, "networks", "network", object{"name": "old-net"})
	makeByHand(t, s.neutron, "subnets", "subnet", object{"network_id": network, "ip_version": 4, "cidr": s.CIDR})
	group := makeByHand(t, s.neutron, "security-groups", "security_group", object{"name": "old"})
	ingress := makeByHand(t, s.neutron, "ports", "port", object{"name": "old-ingress", "network_id": network, "fixed_ips": []object{{"ip_address": config.Network.KubeAPIVIP.Next().String()}}})
	makeVolume := func(v object) string {
		id := makeByHand(t, s.cinder, "volumes", "volume", v)
		await(t, "a volume", func() bool {
			return byHand(t, s.cinder, "GET", "volumes/"+id, nil)["volume"].(object)["status"] == "available"
		})
		return id
	}
	claim := makeVolume(object{"name": "claim", "size": 2, "metadata": object{"cinder.csi.openstack.org/cluster": "kubernetes"}})
	theirs := s.holdings(t)

	makeByHand(t, s.neutron, "ports", "port", object{"name": "old-kubeapi", "network_id": network, "fixed_ips": []object{{"ip_address": s.VIP}}})
	port := makeByHand(t, s.neutron, "ports", "port", object{"network_id": network, "security_groups": []string{group}, "allowed_address_pairs": []object{{"ip_address": s.VIP}}})
	id := makeByHand(t, s.nova, "servers", "server", object{
		"name": spec.Name, "flavorRef": "1", "config_drive": true, "networks": []object{{"port": port}}, "metadata": object{"theirs": "x"},
		"block_device_mapping_v2": []object{
			{"boot_index": 0, "uuid": image, "source_type": "image", "destination_type": "volume", "volume_size": 20, "delete_on_termination": true},
			{"boot_index": -1, "uuid": claim, "source_type": "volume", "destination_type": "volume"},
			{"boot_index": -1, "source_type": "blank", "destination_type": "volume", "volume_size": 2, "delete_on_termination": true},
		},
	})
	await(t, "the server", func() bool {
		return byHand(t, s.nova, "GET", "servers/"+id, nil)["server"].(object)["status"] == statusActive
	})

	var m cluster.Machine
	c.WithoutWrites(func() {
		_, err := run().Find(ctx, spec)
		expectError(t, err, "on the network old-net, which cluster.yaml does not name")
		settings.Network, config.Network.KubeAPIVIP = "old-net", s.config.Network.KubeAPIVIP.Next()
		_, err = run().Find(ctx, spec)
		expectError(t, err, "belongs to port old-ingress")
		config.Network.KubeAPIVIP = s.config.Network.KubeAPIVIP
		m = must(run().Find(ctx, spec))(t)
	})
	if !slices.Equal(m.DataDisks, []string{"osd (2 GiB)"}) || !m.Address.IsValid() || m.Size.Disk != 20 || m.Size.Flavor != "1" || m.Unfinished || !m.KeysAtProvider {
		t.Fatalf("found %+v", m)
	}

	// Two ports are marked, two volumes, and the server. Each run is killed just before its last write, or sooner.
	for _, write := range []string{"2", "2", "2", "3"} {
		s.Fault("hold", write, "before")
		killed, kill := context.WithCancel(ctx)
		ended := make(chan error, 1)
		go func() { ended <- run().Adopt(killed, m) }()
		await(t, "the held write", func() bool { return s.Inspect().Held != "" })
		kill()
		expectError(t, <-ended, "canceled")
		s.Fault("clear")
		c.WithoutWrites(func() {
			expectError(t, run().Prune(ctx, nil), "still has port")
			if have := must(run().Observe(ctx, nil))(t); len(have.Machines)+len(have.Leftovers) > 0 {
				t.Errorf("a killed run leaves %+v and the leftovers %q", have.Machines, have.Leftovers)
			}
		})
	}
	c.Must(run().Adopt(ctx, must(run().Find(ctx, spec))(t)))
	c.WithoutWrites(func() { c.Must(run().Adopt(ctx, m)) })
	_, err := New(&config, s.Dir, cluster.Owner{Cluster: "old", Identity: "fedcba9876543210"}, noSecrets).Find(ctx, spec)
	expectError(t, err, "carries the mark")

	c.Must(run().Prepare(ctx, nil))
	spec.Existing = &m
	reads, p := s.Inspect().Requests.Reads, run()
	have := must(p.Survey(ctx, []cluster.Spec{spec}, must(p.Observe(ctx, nil))(t)))(t)
	// The login, and the servers, volumes, networks, subnets, ports, floating IPs, routers and security groups.
	if reads = s.Inspect().Requests.Reads - reads; reads != 9 {
		t.Errorf("a plan with nothing to do takes %d calls; want 9", reads)
	}
	resolved, refusals := p.Resolve([]cluster.Spec{spec}, have)
	if len(have.Machines) != 1 || !reflect.DeepEqual(have.Machines[0], m) || len(resolved[0].Changes)+len(refusals)+len(have.Drift)+len(have.Leftovers) > 0 {
		t.Errorf("adopted %+v, and have %+v with the changes %v and the refusals %v", m, have, resolved[0].Changes, refusals)
	}
	for _, action := range byHand(t, s.nova, "GET", "servers/"+id+"/os-instance-actions", nil)["instanceActions"].([]any) {
		if what := action.(object)["action"]; what != "create" {
			t.Errorf("the server has had the action %s", what)
		}
	}

	s.Fault("power-off", spec.Name)
	c.Must(p.Delete(ctx, m.Ref))
	c.Must(p.Prune(ctx, nil))
	if left := s.holdings(t); left != theirs || !strings.Contains(left, claim) {
		t.Errorf("the project is left with\n%swant\n%s", left, theirs)
	}
	for _, path := range []string{"ports/" + ingress, "networks/" + network, "security-groups/" + group} {
		byHand(t, s.neutron, "DELETE", path, nil)
	}
	byHand(t, s.cinder, "DELETE", "volumes/"+claim, nil)
	await(t, "the claim's volume to go", func() bool { return len(s.Inspect().Disks) == 0 })
}

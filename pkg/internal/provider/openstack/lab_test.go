//go:build openstack

package openstack

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	talosconfig "github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

// A site is a lab, and clients that pass none of the provider's checks.
type site struct {
	*labtest.Lab
	infra               providertest.Infrastructure
	config              *api.Cluster
	nova, cinder, admin *gophercloud.ServiceClient
	neutron, glance     *gophercloud.ServiceClient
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

func startSite(t testing.TB) *site {
	lab := labtest.Start(t, "--provider=openstack", "--repo=false", "--boot-time=100ms")
	t.Setenv("OS_CLIENT_CONFIG_FILE", lab.CloudsFile)
	schematic := talos.NewSchematic(new(Provider).Platform().Extensions)
	if err := talos.Factory(lab.FactoryURL).Register(t.Context(), schematic); err != nil {
		t.Fatal(err)
	}
	// With a new identity, a machine boots but joins nothing.
	input := must(generate.NewInput("lab", "https://"+lab.VIP+":6443", "1.34.3",
		generate.WithVersionContract(talosconfig.TalosVersion1_12), generate.WithClusterDiscovery(false), generate.WithInstallDisk("/dev/vda")))(t)
	machineConfig := must(must(input.Config(machine.TypeWorker))(t).Bytes())(t)

	s := &site{Lab: lab, config: &api.Cluster{
		Network:      api.Network{CIDR: netip.MustParsePrefix(lab.CIDR), KubeAPIVIP: netip.MustParseAddr(lab.VIP)},
		ControlPlane: &api.Pool{Name: api.ControlPlanePool},
		OpenStack: &api.OpenStack{
			Cloud: "lab", SpreadZones: true, ServerGroupPolicy: "soft-anti-affinity", NodeFloatingIPs: api.FloatingAll,
			API: api.OpenStackAPI{LoadBalancer: api.LoadBalancerVIP},
		},
	}}
	s.infra = providertest.Infrastructure{
		New: func(owner cluster.Owner) provider.Provider {
			c := *s.config
			c.Name = owner.Cluster
			return New(&c, lab.Dir, owner, noSecrets)
		},
		Pool:          api.Pool{Name: "worker", Flavor: "small"},
		Size:          cluster.Size{Flavor: "small", Cores: 2, Memory: 2, Disk: 20},
		HasDataDisks:  true,
		Image:         cluster.Image{Factory: lab.FactoryURL, Version: "v1.12.6", Schematic: schematic.ID()},
		MachineConfig: func(string) []byte { return machineConfig },
		Writes:        func() int { return lab.Inspect().Requests.Writes },
	}
	ctx, member := t.Context(), cloud.New(*s.config.OpenStack, lab.Dir, noSecrets)
	s.nova, s.cinder = must(member.Compute(ctx))(t), must(member.Volume(ctx))(t)
	s.neutron, s.glance = must(member.Network(ctx))(t), must(member.Image(ctx))(t)
	s.admin = must(cloud.New(api.OpenStack{Cloud: "lab-admin"}, lab.Dir, noSecrets).Compute(ctx))(t)
	return s
}

// byHand makes a call as a user would, and returns the answer.
func byHand(t testing.TB, client *gophercloud.ServiceClient, method, path string, body any) map[string]any {
	t.Helper()
	var answer map[string]any
	opts := &gophercloud.RequestOpts{JSONBody: body, OkCodes: []int{200, 201, 202, 204}}
	if method == "GET" {
		opts.JSONResponse = &answer
	}
	must(client.Request(t.Context(), method, client.ServiceURL(path), opts))(t)
	return answer
}

// holdings describes the first page of each kind of thing in the project.
func (s *site) holdings(t testing.TB) string {
	var text strings.Builder
	list := func(client *gophercloud.ServiceClient, path, key string) {
		for _, item := range byHand(t, client, "GET", path, nil)[key].([]any) {
			thing := item.(map[string]any)
			if thing["name"] != "default" { // the security group that Neutron makes on first use
				fmt.Fprintln(&text, key, thing["name"], thing["id"])
			}
		}
	}
	list(s.nova, "servers", "servers")
	list(s.nova, "os-server-groups", "server_groups")
	list(s.cinder, "volumes", "volumes")
	list(s.glance, "images", "images")
	for _, kind := range []string{"ports", "floatingips", "routers", "networks", "security-groups"} {
		list(s.neutron, kind, strings.ReplaceAll(kind, "-", "_"))
	}
	return text.String()
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error is %v; want %q", err, want)
	}
}

func TestOpenStack(t *testing.T) {
	s := startSite(t)
	before := s.holdings(t)
	t.Run("contract", func(t *testing.T) { providertest.Run(t, s.infra) })
	t.Run("guards", func(t *testing.T) {
		c := providertest.NewCluster(t, s.infra, "lab")
		defer s.Fault("clear")
		for _, check := range []func(*testing.T, *providertest.Cluster){
			s.checkFailedBuilds, s.checkKilledCreate, s.checkLostAnswers, s.checkDisksAndTags, s.checkErrorAfterJoining,
		} {
			c.Pool = s.infra.Pool
			check(t, c)
			c.Expect()
		}
	})
	t.Run("adoption", s.checkAdoption)
	if after := s.holdings(t); after != before {
		t.Errorf("the project is left with\n%swant\n%s", after, before)
	}
	if disks := s.Inspect().Disks; len(disks) != 0 {
		t.Errorf("the volumes %q are left", disks)
	}
}

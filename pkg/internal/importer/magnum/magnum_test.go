package magnum

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/formattest"
)

var importer = formattest.Importer{Format: Format(), Name: "input"}

func TestExamples(t *testing.T) {
	fill := strings.NewReplacer("count: CHANGE-ME", "count: 3", "flavor: CHANGE-ME", "flavor: m1", "version: CHANGE-ME", "version: v1.34.3", "name: shop\n", "")
	for _, name := range []string{"labels.txt", "show.json"} {
		source := string(formattest.Must(os.ReadFile("testdata/" + name)))
		r := importer.Import(t, source)
		r.Golden(t, "testdata/"+name+".golden")
		if typed := importer.Import(t, formattest.OnWindows(source)).Output; typed != r.Output {
			t.Errorf("%s as saved on Windows: got\n%s", name, typed)
		}
		if _, err := config.Parse([]byte(fill.Replace(r.Output)+"name: shop\ntalos: {version: v1.12.6}\n"), nil); err != nil {
			t.Error(err)
		}
	}
}

func TestEveryLabelIsRead(t *testing.T) {
	for _, key := range strings.Fields(`boot_volume_size boot_volume_type etcd_volume_size etcd_volume_type container_infra_prefix
		calico_ipv4pool service_cluster_ip_range audit_log_enabled audit_log_maxage audit_log_maxbackup audit_log_maxsize
		cloud_provider_tag octavia_provider octavia_lb_algorithm octavia_lb_healthcheck calico_tag cinder_csi_plugin_tag
		manila_csi_plugin_tag manila_csi_share_network_id api_server_cert_sans api_server_tls_cipher_suites auto_healing_enabled
		auto_scaling_enabled kubelet_tls_cipher_suites kube_tag master_lb_floating_ip_enabled oidc_issuer_url oidc_client_id
		oidc_username_claim oidc_username_prefix oidc_groups_claim oidc_groups_prefix fixed_subnet_cidr different_failure_domain
		server_group_policies availability_zone dns_cluster_domain`) {
		off, on := importer.Import(t, key+"=0"), importer.Import(t, key+"=1")
		if strings.Contains(on.Said, "import does not read") || on.Output == off.Output && !strings.Contains(on.Said, key+": dropped") {
			t.Errorf("%s is neither mapped nor given a reason", key)
		}
	}
}

func TestAsClientsWriteIt(t *testing.T) {
	importer.Import(t, "api_server_cert_sans=api.example\rboot_volume_size=40\r").Expect(t, "disk: 40", "!- boot_volume_size")
	importer.Import(t, `{"master_count": 3, "flavor_id": "a\/b\\", "status_reason": "\ud83d\ude00"}`).Expect(t, `flavor: a/b\ `, "status_reason: dropped")
}

func TestOtherFormatsOfTheClientAskForJSON(t *testing.T) {
	for _, source := range []string{
		"+---+---+\n| Field        | Value |\n+---+---+\n| master_count | 3     |\n+---+---+\n",
		"status=\"CREATE_COMPLETE\"\ncluster_template_id=\"a\"\nmaster_count=\"3\"\n",
	} {
		importer.Try(t, source).Expect(t, "error: ", "-f json")
		importer.Try(t, formattest.OnWindows(source)).Expect(t, "error: ", "-f json")
	}
}

func TestCounterpartsAreNamed(t *testing.T) {
	importer.Import(t, `{"master_count": 1, "dns_nameserver": "192.0.2.53", "http_proxy": "http://me:hunter2@proxy.example", "no_proxy": "",
		"labels": {"kubelet_options": "--v=2", "cloud_provider_enabled": "false", "octavia_provider": "ovn"}}`).
		Expect(t, "set network.dns", "set each pool's proxy", "!no_proxy", "machine.kubelet.extraArgs", "octavia_provider: dropped: cloud_provider_enabled", "!import does not read")
	formattest.ExpectKeysExist(t, templateCounterparts, labelCounterparts)
}

func FuzzLabels(f *testing.F) {
	for _, seed := range []string{"a=1,b=x,y", "a=1,\n2\nb='3' # c", "--labels a=1 \\\n --labels=b=2", "a=\"", ",="} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if labels, _, err := readLabels(text); err == nil {
			if _, err := config.ReadYAML("labels", []byte(asYAML(labels))); err != nil {
				t.Error(err)
			}
		}
	})
}

// Package magnum imports an OpenStack Magnum cluster from its labels, or from `openstack coe cluster show`.
package magnum

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// Format describes the importer.
func Format() convert.Format {
	return convert.Format{Name: "Magnum", Recognises: func(f *convert.File) bool { return isShown(f) || isLabelText(f) || isForPeople(f) }, Convert: convertFiles}
}

func isShown(f *convert.File) bool {
	return len(f.Documents) > 0 && slices.ContainsFunc([][]string{{"cluster_template_id"}, {"master_count"}, {"coe_version"}, {"labels", "kube_tag"}},
		func(keys []string) bool { return f.Documents[0].Get(keys...).Stated() })
}

func isLabelText(f *convert.File) bool {
	text := plainText(f.Text)
	return labelList().MatchString(text) || command.MatchString(text)
}

// forPeople matches a row of the client's table, or a line of its shell format. Both cut or mangle the labels.
var forPeople = regexp.MustCompile(`(?m)^(\| +(cluster_template_id|master_count|coe_version|coe) +\||(cluster_template_id|coe)=")`)

func isForPeople(f *convert.File) bool {
	return !isShown(f) && forPeople.MatchString(plainText(f.Text))
}

// A cluster is the source. Shown is absent if there are only labels.
type cluster struct {
	*convert.Draft
	shown, labels convert.Value
}

func convertFiles(d *convert.Draft, files []*convert.File) error {
	if len(files) > 1 {
		return hint.With(errors.New("each Magnum file is a whole cluster, and there are several"), "import one at a time")
	}
	if d.Provider != "" && d.Provider != "openstack" {
		return hint.With(fmt.Errorf("a Magnum cluster runs on OpenStack, not on %s", d.Provider), "name no provider")
	}
	if isForPeople(files[0]) {
		return hint.With(fmt.Errorf("%s is the client's table or shell format, which may cut values", files[0].Name), "give the output of `openstack coe cluster show NAME -f json`")
	}
	c, err := read(d, files[0])
	if err != nil {
		return err
	}
	c.Set(c.shown.Get("name").Text(), "name")
	c.convertKubernetes()
	c.convertCloud()
	c.convertAddOns()
	c.convertPools()
	dropRecords(c.shown)
	c.shown.PointTo(templateCounterparts)
	c.labels.PointTo(labelCounterparts)
	return nil
}

var templateCounterparts = convert.Counterparts{
	"external_network_id":             "openstack.external_net",
	"dns_nameserver":                  "network.dns",
	"network_driver":                  "kubernetes.cni",
	"volume_driver":                   "openstack.cinder_csi",
	"http_proxy https_proxy no_proxy": "each pool's proxy",
	"insecure_registry":               "a RegistryMirrorConfig in talos.config_patches",
}

var labelCounterparts = convert.Counterparts{
	"flannel_network_cidr":                   "kubernetes.pod_cidr",
	"portal_network_cidr":                    "kubernetes.service_cidr",
	"flannel_tag flannel_backend cilium_tag": "kubernetes.cni",
	"master_lb_allowed_cidrs":                "security.kubernetes",
	"docker_volume_type":                     "each pool's volume.type",
	"kubelet_options":                        "machine.kubelet.extraArgs in talos.config_patches",
	"kubeapi_options admission_control_list": "cluster.apiServer.extraArgs in controlplane.config_patches",
	"kubecontroller_options":                 "cluster.controllerManager.extraArgs in controlplane.config_patches",
	"kubescheduler_options":                  "cluster.scheduler.extraArgs in controlplane.config_patches",
	"kubeproxy_options":                      "cluster.proxy.extraArgs in controlplane.config_patches",
}

// dropRecords names the fields of `cluster show` that are not carried over.
func dropRecords(shown convert.Value) {
	shown.DropKeys("it describes the machines and records of Magnum, and new ones are made", strings.Fields(`uuid stack_id project_id user_id
		status status_reason health_status health_status_reason faults created_at updated_at create_timeout
		api_address master_addresses node_addresses discovery_url container_version`)...)
	shown.DropKeys("labels has the result", "labels_overridden", "labels_skipped", "labels_added")
	shown.Get("cluster_template_id").Drop("the template is not read; check kubernetes.cni, openstack.external_net and network.dns against it")
	shown.Get("keypair").Drop("Talos has no SSH")
	shown.Get("fixed_subnet").Drop("the subnet is found by network.cidr")
	shown.Get("docker_volume_size").Drop("images lie on the boot disk; raise the pools' disk")
}

func read(d *convert.Draft, f *convert.File) (c cluster, err error) {
	c.Draft = d
	if !utf8.Valid(f.Text) || slices.Contains(f.Text, 0) {
		return c, f.Unreadable
	}
	text := plainText(f.Text)
	if isShown(f) {
		c.shown, c.labels = f.Documents[0], f.Documents[0].Get("labels")
		if c.labels.IsMapping() || c.labels.Text() == "" {
			return c, nil
		}
		text = c.labels.Text()
	} else {
		for _, document := range f.Documents {
			document.Ignore()
		}
	}
	// Older clients print the labels as Python does, which is YAML too.
	if !strings.HasPrefix(text, "{") {
		labels, others, err := readLabels(text)
		if err != nil {
			return c, fmt.Errorf("%s: %w", f.Name, err)
		}
		if command.MatchString(text) {
			d.Note("%s: dropped: %s: only --labels is read; `openstack coe cluster show -f json` has the rest", f.Name, strings.Join(append(others, "the name"), ", "))
		}
		text = asYAML(labels)
	}
	mapping, err := d.Read(f.Name, strings.NewReader(text))
	if err != nil {
		return c, err
	}
	if mapping.Unreadable != nil {
		return c, mapping.Unreadable
	}
	c.labels = mapping.Documents[0]
	return c, nil
}

func (c cluster) text(label string) string { return strings.TrimSpace(c.labels.Get(label).Text()) }

func (c cluster) number(label string, standard int) int {
	if c.text(label) == "" {
		return standard
	}
	return c.labels.Get(label).Int()
}

func commaList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

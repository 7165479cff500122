package talos

import (
	"net/netip"

	documents "github.com/siderolabs/talos/pkg/machinery/config/config"
	"github.com/siderolabs/talos/pkg/machinery/config/types/network"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// metadataFilter rejects what a node forwards to the metadata service. The host's own packets do not pass that hook.
const metadataFilter = `add table ip kubectl_pools; flush table ip kubectl_pools; ` +
	`add chain ip kubectl_pools metadata { type filter hook forward priority raw; }; ` +
	`add rule ip kubectl_pools metadata ip daddr ` + metadataAddress + ` reject`

// guardMetadata keeps the pods that are not on the host's network from the user data.
func guardMetadata(m *v1alpha1.MachineConfig, platform provider.Platform, talos api.Version) []documents.Document {
	if !platform.MetadataOpenToPods {
		return nil
	}
	if cluster.Minor(talos) >= 13 {
		// By link and not by source, since a pod network may have ranges of its own.
		service := network.Prefix{Prefix: netip.MustParsePrefix(metadataAddress + "/32")}
		host, pods := network.NewRoutingRuleConfigV1Alpha1(90), network.NewRoutingRuleConfigV1Alpha1(91)
		host.RuleDst, host.RuleIIFName, host.RuleTable = service, "lo", nethelpers.TableMain
		pods.RuleDst, pods.RuleAction = service, nethelpers.RoutingRuleActionProhibit
		return []documents.Document{host, pods}
	}
	// Talos 1.12 has no routing rules. The kubelet's image has nft, and needs no registry that the node does not use already.
	m.MachinePods = []v1alpha1.Unstructured{{Object: map[string]any{
		"apiVersion": "v1", "kind": "Pod",
		"metadata": map[string]any{"name": "metadata-guard", "namespace": "kube-system"},
		"spec": map[string]any{
			"hostNetwork": true, "priorityClassName": "system-node-critical", "terminationGracePeriodSeconds": 1,
			"containers": []any{map[string]any{
				"name": "guard", "image": m.MachineKubelet.KubeletImage,
				"command":         []any{"/bin/sh", "-c", "/usr/sbin/nft '" + metadataFilter + "' && exec sleep infinity"},
				"securityContext": map[string]any{"capabilities": map[string]any{"drop": []any{"ALL"}, "add": []any{"NET_ADMIN"}}},
			}},
		},
	}}}
	return nil
}

package kube

import (
	"context"
	"net/netip"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
)

// realKubeletRights are among Talos's manifests, and a simulated kubelet has no use for them.
// They get a real one its certificate, and let its Talos find the control planes.
const realKubeletRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-bootstrap-approve-node-client-csr}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-bootstrap-node-renewal}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:talos-nodes"}
rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:talos-nodes"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:talos-nodes"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
`

// AdmitRealKubelets tries until the cluster lets them join, or ctx ends.
func AdmitRealKubelets(ctx context.Context, server netip.AddrPort, cfg config.Provider, logf func(string, ...any)) {
	objects, err := decodeObjects(realKubeletRights)
	if err != nil {
		logf("the rights of real kubelets: %v", err)
		return
	}
	for {
		AwaitAPIServer(ctx, server, cfg, time.Second)
		err := Manifests{"rights": objects}.CreateMissing(ctx, server, cfg)
		if err == nil || !Sleep(ctx, time.Second) {
			return
		}
		logf("the rights of real kubelets: %v", err)
	}
}

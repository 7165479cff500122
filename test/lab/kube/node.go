package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// kubeletSettings is the part of a KubeletConfiguration that shows on the Node.
type kubeletSettings struct {
	MaxPods            int64          `json:"maxPods"`
	ProviderID         string         `json:"providerID"`
	RegisterWithTaints []corev1.Taint `json:"registerWithTaints"`
	// NodeLeaseDurationSeconds is 0 unless the config sets it.
	NodeLeaseDurationSeconds int32 `json:"nodeLeaseDurationSeconds"`
	labels                   map[string]string
}

func (h Host) kubeletSettings() (kubeletSettings, error) {
	kubelet := h.Config.Machine().Kubelet()
	settings := kubeletSettings{MaxPods: 110, labels: map[string]string{
		corev1.LabelHostname: h.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		"beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
	}}
	extra, err := json.Marshal(kubelet.ExtraConfig())
	if err == nil {
		err = json.Unmarshal(extra, &settings)
	}
	if err != nil {
		return settings, fmt.Errorf("kubelet configuration: %w", err)
	}
	arg := func(name string) string { return strings.Join(kubelet.ExtraArgs()[name], ",") }
	list := func(name string) []string {
		return strings.FieldsFunc(arg(name), func(r rune) bool { return r == ',' })
	}

	if id := arg("provider-id"); id != "" {
		settings.ProviderID = id
	}
	if maxPods := arg("max-pods"); maxPods != "" {
		if settings.MaxPods, err = strconv.ParseInt(maxPods, 10, 32); err != nil {
			return settings, fmt.Errorf("--max-pods: %w", err)
		}
	}
	for _, label := range list("node-labels") {
		key, value, _ := strings.Cut(label, "=")
		settings.labels[key] = value
	}
	if taints := list("register-with-taints"); len(taints) > 0 {
		settings.RegisterWithTaints = nil
		for _, taint := range taints {
			pair, effect, _ := strings.Cut(taint, ":")
			key, value, _ := strings.Cut(pair, "=")
			settings.RegisterWithTaints = append(settings.RegisterWithTaints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		}
	} else if h.keepsWorkloadsOff() && taintIndex(settings.RegisterWithTaints, constants.LabelNodeRoleControlPlane) < 0 {
		settings.RegisterWithTaints = append(settings.RegisterWithTaints,
			corev1.Taint{Key: constants.LabelNodeRoleControlPlane, Effect: corev1.TaintEffectNoSchedule})
	}
	if h.Config.Cluster().ExternalCloudProvider().Enabled() || arg("cloud-provider") == "external" {
		settings.RegisterWithTaints = append(settings.RegisterWithTaints,
			corev1.Taint{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return settings, nil
}

func (h Host) keepsWorkloadsOff() bool {
	return h.Config.Machine().Type().IsControlPlane() && !h.Config.Cluster().ScheduleOnControlPlanes()
}

func taintIndex(taints []corev1.Taint, key string) int {
	return slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (h Host) status(maxPods int64, ready bool) corev1.NodeStatus {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(h.Cores), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(h.MemoryMiB)<<20, resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(h.DiskGiB)<<30, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(maxPods, resource.DecimalSI),
	}
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}
	if !ready {
		conditions[3] = corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady",
			Message: "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized",
		}
	}
	for i := range conditions {
		conditions[i].LastHeartbeatTime, conditions[i].LastTransitionTime = metav1.Now(), metav1.Now()
	}
	return corev1.NodeStatus{
		Capacity: capacity, Allocatable: capacity, Conditions: conditions,
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: h.Address.String()}, {Type: corev1.NodeHostName, Address: h.Name}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: constants.KubeletPort}},
		NodeInfo: corev1.NodeSystemInfo{
			MachineID: strings.ReplaceAll(h.UUID, "-", ""), SystemUUID: h.UUID, BootID: h.BootID,
			OSImage: "Talos (" + h.TalosVersion + ")", OperatingSystem: "linux", Architecture: "amd64",
			KernelVersion: constants.DefaultKernelVersion, ContainerRuntimeVersion: "containerd://" + constants.DefaultContainerdVersion,
			KubeletVersion: ImageVersion(h.Config.Machine().Kubelet().Image()),
		},
	}
}

// register creates the Node. One that exists already keeps its taints and its provider id.
func (s *session) register(ctx context.Context) error {
	settings, err := s.host.kubeletSettings()
	if err != nil {
		return err
	}
	node, err := s.core.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.host.Name, Labels: settings.labels,
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec:   corev1.NodeSpec{ProviderID: settings.ProviderID, Taints: settings.RegisterWithTaints},
		Status: s.host.status(settings.MaxPods, false),
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		if node, err = s.core.Nodes().Get(ctx, s.host.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		labels := map[string]string{}
		maps.Copy(labels, node.Labels)
		maps.Copy(labels, settings.labels)
		if !maps.Equal(labels, node.Labels) {
			node.Labels = labels
			node, err = s.core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
	}
	if err == nil {
		s.node = node
	}
	return err
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// postStatus reports after a start, after a change, and when the Node that the watch has seen says otherwise.
func (s *session) postStatus(ctx context.Context, seen *corev1.Node, ready bool) error {
	want := conditionStatus(ready)
	contradicted := seen != nil && readyCondition(seen).Status != want && s.handled[seen.UID] != seen.ResourceVersion
	if s.posted == want && !contradicted {
		return nil
	}
	settings, err := s.host.kubeletSettings()
	if err != nil {
		return err
	}
	node, err := s.core.Nodes().Get(ctx, s.host.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil // A deleted Node comes back only with a restart.
	} else if err != nil {
		return err
	}
	if s.posted != want || readyCondition(node).Status != want {
		status := s.host.status(settings.MaxPods, ready)
		for i, condition := range status.Conditions {
			for _, old := range node.Status.Conditions {
				if old.Type == condition.Type && old.Status == condition.Status {
					status.Conditions[i].LastTransitionTime = old.LastTransitionTime
				}
			}
		}
		patch, err := json.Marshal(object{"status": status})
		if err != nil {
			return err
		}
		if _, err = s.core.Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
	}
	s.posted = want
	if seen != nil {
		s.handled[seen.UID] = seen.ResourceVersion
	}
	return nil
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// renewLease does nothing until a renewal is due.
func (s *session) renewLease(ctx context.Context) error {
	if time.Now().Before(s.renewAt) {
		return nil
	}
	settings, err := s.host.kubeletSettings()
	if err != nil {
		return err
	}
	lease := s.lease
	s.lease = nil
	if lease == nil {
		lease, err = s.leases.Get(ctx, s.host.Name, metav1.GetOptions{})
	}
	if err == nil {
		lease.Spec.RenewTime = new(metav1.NowMicro())
		lease, err = s.leases.Update(ctx, lease, metav1.UpdateOptions{})
	} else if apierrors.IsNotFound(err) {
		lease, err = s.createLease(ctx, cmp.Or(settings.NodeLeaseDurationSeconds, 40))
	}
	if err == nil {
		// A kubelet renews four times in the life of its lease.
		interval := cmp.Or(time.Duration(settings.NodeLeaseDurationSeconds)*time.Second/4, leaseInterval)
		s.lease, s.renewAt = lease, time.Now().Add(interval)
	}
	return err
}

// createLease returns nil when there is no Node to own the lease.
func (s *session) createLease(ctx context.Context, seconds int32) (*coordinationv1.Lease, error) {
	node, err := s.core.Nodes().Get(ctx, s.host.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:            node.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
}

package kube

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Talos gives its drain five minutes. The lab's time is shorter.
const drainTimeout = 5 * time.Second

// Evictable names the running pods that a drain would have moved. A nil kubelet has none.
func (k *Kubelet) Evictable() []string {
	var names []string
	for _, pod := range k.evictable() {
		names = append(names, pod.Namespace+"/"+pod.Name)
	}
	slices.Sort(names)
	return names
}

func (k *Kubelet) evictable() []*corev1.Pod {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(k.running)), func(pod *corev1.Pod) bool {
		return isMirror(pod) || daemonSetOf(pod) != ""
	})
}

// Drain is Talos's own: it cordons for the rest of the boot, skips pods without a controller, and gives up quietly.
func (k *Kubelet) Drain(ctx context.Context) {
	if k == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	k.mu.Lock()
	host := k.host
	k.cordoned = true
	k.mu.Unlock()
	k.alarm.Ring()

	own, err := connectKubelet(ctx, host)
	if err != nil {
		return
	}
	client, err := corev1client.NewForConfig(own)
	if err != nil {
		return
	}
	for Sleep(ctx, 100*time.Millisecond) {
		node, _, _ := k.watch.view(host.Name)
		if node == nil {
			return
		}
		if !node.Spec.Unschedulable {
			continue
		}
		pods := slices.DeleteFunc(k.evictable(), func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil })
		if len(pods) == 0 {
			return
		}
		for _, pod := range pods {
			eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
			if err := client.Pods(pod.Namespace).EvictV1(ctx, eviction); err != nil && !apierrors.IsNotFound(err) {
				k.logf("failed to evict pod %s: %v", pod.Name, err)
			}
		}
	}
}

func daemonSetOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return owner.Name
	}
	return ""
}

func isCNI(pod *corev1.Pod) bool {
	return slices.ContainsFunc([]string{"cilium", "calico", "flannel"}, func(cni string) bool { return strings.Contains(daemonSetOf(pod), cni) })
}

func (k *Kubelet) setRunning(pod *corev1.Pod, running bool) (was bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, was = k.running[pod.UID]
	if running {
		k.running[pod.UID] = pod
	} else {
		delete(k.running, pod.UID)
	}
	return was
}

func (k *Kubelet) syncPods(ctx context.Context, s *session, pods []*corev1.Pod) error {
	present := map[types.UID]bool{s.node.UID: true}
	for _, pod := range pods {
		present[pod.UID] = true
	}
	maps.DeleteFunc(s.handled, func(uid types.UID, _ string) bool { return !present[uid] })
	k.mu.Lock()
	maps.DeleteFunc(k.running, func(uid types.UID, _ *corev1.Pod) bool { return !present[uid] })
	k.mu.Unlock()

	var errs []error
	for _, pod := range pods {
		if s.handled[pod.UID] == pod.ResourceVersion {
			continue
		}
		if !k.pause.Wait(ctx) {
			return ctx.Err()
		}
		if err := s.renewLease(ctx); err != nil {
			return err
		}
		// After a conflict the watch brings the newer version.
		if err := k.syncPod(ctx, s, pod); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (k *Kubelet) syncPod(ctx context.Context, s *session, pod *corev1.Pod) error {
	ready, wanted := true, pod.DeletionTimestamp == nil
	static, found := s.host.staticPodOf(pod)
	if isMirror(pod) {
		ready, wanted = static.Ready, wanted && found
	}
	// After a reboot, a mirror pod keeps its old status, Ready too, until its new container has something to report.
	stale := isMirror(pod) && pod.CreationTimestamp.Before(&k.bootedAt) && !k.reported[pod.UID]
	if stale && (len(s.host.StaticPods) == 0 || found && !ready && static.Waiting != "CrashLoopBackOff") {
		return nil
	}
	if stale {
		k.reported[pod.UID] = true
	}
	// The record changes before the API does, so that a client that acts on what it sees is judged on the same facts.
	var err error
	switch client := s.core.Pods(pod.Namespace); {
	case !wanted:
		was := k.setRunning(pod, false)
		err = client.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			k.setRunning(pod, was)
		}
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		k.setRunning(pod, false)
		return nil
	case !k.hasNetwork(s) && !pod.Spec.HostNetwork && !isCNI(pod):
		return nil
	default:
		k.setRunning(pod, true)
		if isCNI(pod) && !k.networked {
			k.networked = true
			k.alarm.Ring()
		}
		if pod.Status.Phase == corev1.PodRunning && hasCondition(pod, corev1.PodReady, conditionStatus(ready)) && (!found || static.isReportedIn(pod)) {
			return nil
		}
		started := k.started(s.host, pod, ready)
		if found {
			static.report(&started.Status.ContainerStatuses[0])
		}
		_, err = client.UpdateStatus(ctx, started, metav1.UpdateOptions{})
	}
	if err == nil {
		s.handled[pod.UID] = pod.ResourceVersion
	}
	return err
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == status })
}

// started returns a copy of the pod with all of its containers running.
func (k *Kubelet) started(host Host, pod *corev1.Pod, ready bool) *corev1.Pod {
	pod = pod.DeepCopy()
	status, now := &pod.Status, metav1.Now()
	status.Phase = corev1.PodRunning
	status.HostIP, status.HostIPs = host.Address.String(), []corev1.HostIP{{IP: host.Address.String()}}
	if status.StartTime == nil {
		status.StartTime = &now
	}
	if status.PodIP == "" {
		status.PodIP = status.HostIP
		if !pod.Spec.HostNetwork {
			status.PodIP = k.watch.nextPodIP(host).String()
		}
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	for kind, holds := range map[corev1.PodConditionType]bool{
		corev1.PodScheduled: true, corev1.PodReadyToStartContainers: true, corev1.PodInitialized: true,
		corev1.ContainersReady: ready, corev1.PodReady: ready,
	} {
		if !hasCondition(pod, kind, conditionStatus(holds)) {
			status.Conditions = append(
				slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }),
				corev1.PodCondition{Type: kind, Status: conditionStatus(holds), LastTransitionTime: now})
		}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		state := running
		if c.RestartPolicy == nil {
			state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}}
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses,
			corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, Started: new(state.Running != nil), State: state})
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: ready, Started: new(true), State: running})
	}
	return pod
}

// nextPodIP counts through the first IPv4 pod network. Nothing is ever sent to such an address.
func (w *Watch) nextPodIP(host Host) netip.Addr {
	for _, cidr := range host.Config.Cluster().Network().PodCIDRs() {
		if network, err := netip.ParsePrefix(cidr); err == nil && network.Addr().Is4() {
			ip := network.Masked().Addr().As4()
			offset := (w.podsStarted.Add(1) + 1) & (^uint32(0) >> network.Bits())
			binary.BigEndian.PutUint32(ip[:], binary.BigEndian.Uint32(ip[:])+offset)
			return netip.AddrFrom4(ip)
		}
	}
	return host.Address
}

package kube

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/config"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// A Host is what a kubelet knows of its machine.
type Host struct {
	Name, UUID, BootID, TalosVersion string
	Address                          netip.Addr
	Cores, MemoryMiB, DiskGiB        int
	// Extensions maps names to versions.
	Extensions map[string]string
	Config     config.Provider
	// Issuer signs the kubelet's certificate, in place of the bootstrap by token.
	Issuer     *CA
	StaticPods []StaticPod
	// Down means that the kubelet cannot start with its settings. Its pods run on.
	Down bool
	// Detour returns another API server to call in place of the endpoint.
	Detour func(endpoint netip.Addr) (netip.AddrPort, bool)
}

// A Kubelet is the kubelet of one boot, together with the part of Talos that writes to the Node.
type Kubelet struct {
	watch   *Watch
	pause   *Pause
	alarm   Alarm
	logf    func(string, ...any)
	changed func()

	mu       sync.Mutex
	host     Host
	cordoned bool
	ready    bool
	restart  bool
	// running holds the pods that were started and have not ended.
	running map[types.UID]*corev1.Pod

	bootedAt metav1.Time
	// Only the loop uses these. networked is set once a CNI pod has run, and reported has the older mirror pods that it has seen to.
	networked bool
	reported  map[types.UID]bool
}

// A session lasts from one start of the kubelet to its next.
type session struct {
	host   Host
	end    context.CancelFunc
	core   corev1client.CoreV1Interface
	leases coordinationclient.LeaseInterface
	// talos is the kubelet's own client on a worker, and an administrator's on a control plane.
	talos corev1client.CoreV1Interface

	// node is nil until it is registered.
	node    *corev1.Node
	posted  corev1.ConditionStatus
	lease   *coordinationv1.Lease
	renewAt time.Time

	applied       config.Provider
	appliedCordon bool
	applyAt       time.Time

	// handled holds the version of each object that was last acted on, since the watch lags behind our own writes.
	handled map[types.UID]string
}

// NewKubelet returns a kubelet that calls changed when its readiness changes.
func NewKubelet(host Host, watch *Watch, pause *Pause, logf func(string, ...any), changed func()) *Kubelet {
	return &Kubelet{
		host: host, watch: watch, pause: pause, logf: logf, changed: changed,
		alarm: NewAlarm(), running: map[types.UID]*corev1.Pod{}, bootedAt: metav1.Now().Rfc3339Copy(), reported: map[types.UID]bool{},
	}
}

// Set tells the kubelet of a new config or of changed static pods. It restarts if its own settings changed.
func (k *Kubelet) Set(host Host) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if host.Config != k.host.Config || host.Address != k.host.Address || !slices.Equal(host.StaticPods, k.host.StaticPods) {
		k.host = host
		k.alarm.Ring()
	}
}

// Restart has the kubelet start again, and so register again. Its pods run on.
func (k *Kubelet) Restart() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.restart = true
	k.alarm.Ring()
}

// Ready reports whether the kubelet has told Kubernetes that the Node is Ready. A nil kubelet has not.
func (k *Kubelet) Ready() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ready
}

// Run works until ctx ends.
func (k *Kubelet) Run(ctx context.Context) {
	ctx = klog.NewContext(ctx, klog.Logger{})
	var s *session
	var lastError string
	retry := time.Duration(0)
	for k.pause.Wait(ctx) {
		k.mu.Lock()
		host, cordoned, restart := k.host, k.cordoned, k.restart
		k.restart = false
		k.mu.Unlock()

		var err error
		if s != nil && (restart || needsRestart(s.host, host)) {
			k.logf("kubelet restarts")
			s.end()
			s = nil
		}
		if host.Down {
			k.alarm.Sleep(ctx, time.Hour)
			continue
		}
		if s == nil {
			s, err = k.start(ctx, host)
		}
		if err == nil {
			s.host = host
			err = k.sync(ctx, s, cordoned)
		}
		if err == nil {
			retry, lastError = 0, ""
			k.alarm.Sleep(ctx, time.Until(s.renewAt))
			continue
		}
		if ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			k.logf("kubelet: %v", err)
		}
		retry = min(retry+100*time.Millisecond, 2*time.Second)
		k.alarm.Sleep(ctx, retry)
	}
}

func needsRestart(old, next Host) bool {
	if old.Config == next.Config {
		return old.Address != next.Address
	}
	settings := func(h Host) []any {
		cluster := h.Config.Cluster()
		return []any{
			h.Name, h.Address, h.Config.RawV1Alpha1().MachineConfig.MachineKubelet, roots(h.Config), cluster.Endpoint().String(),
			cluster.ScheduleOnControlPlanes(), cluster.ExternalCloudProvider().Enabled(),
		}
	}
	return !reflect.DeepEqual(settings(old), settings(next))
}

func (k *Kubelet) start(ctx context.Context, host Host) (_ *session, err error) {
	ctx, end := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			end()
		}
	}()
	s := &session{host: host, end: end, handled: map[types.UID]string{}}
	own, err := connectKubelet(ctx, host)
	if err != nil {
		return nil, err
	}
	shared, err := rest.HTTPClientFor(own)
	if err != nil {
		return nil, err
	}
	if s.core, err = corev1client.NewForConfigAndClient(own, shared); err != nil {
		return nil, err
	}
	coordination, err := coordinationclient.NewForConfigAndClient(own, shared)
	if err != nil {
		return nil, err
	}
	s.leases, s.talos = coordination.Leases(corev1.NamespaceNodeLease), s.core
	if host.Config.Machine().Type().IsControlPlane() {
		admin, err := connect(ctx, own.Host, own.CAData, talosAdmin(host.Config))
		if err != nil {
			return nil, err
		}
		admin.Dial = own.Dial
		if s.talos, err = corev1client.NewForConfig(admin); err != nil {
			return nil, err
		}
	}
	k.watch.subscribe(ctx, host.Name, k.alarm)
	return s, nil
}

func connectKubelet(ctx context.Context, host Host) (*rest.Config, error) {
	client, err := connect(ctx, host.Config.Cluster().Endpoint().String(), roots(host.Config),
		Identity{CA: host.Issuer, Name: "system:node:" + host.Name, Groups: []string{"system:nodes"}})
	if err != nil {
		return nil, err
	}
	client.UserAgent = "kubelet/" + ImageVersion(host.Config.Machine().Kubelet().Image())
	dial := client.Dial
	client.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if endpoint, err := netip.ParseAddrPort(address); err == nil && host.Detour != nil {
			if server, ok := host.Detour(endpoint.Addr()); ok {
				address = server.String()
			}
		}
		return dial(ctx, network, address)
	}
	return client, nil
}

func (k *Kubelet) sync(ctx context.Context, s *session, cordoned bool) error {
	if s.host.Config.Machine().Kubelet().SkipNodeRegistration() {
		s.renewAt = time.Now().Add(time.Hour)
		return nil
	}
	if s.node == nil {
		if err := s.register(ctx); err != nil {
			return err
		}
	}
	if err := s.renewLease(ctx); err != nil {
		return err
	}
	if (s.applied != s.host.Config || s.appliedCordon != cordoned) && time.Now().After(s.applyAt) {
		// A refused label holds up the other labels, but not the kubelet.
		if err := s.applyTalos(ctx, cordoned); err != nil {
			k.logf("labels, annotations and taints: %v", err)
			s.applyAt = time.Now().Add(time.Second)
		} else {
			s.applied, s.appliedCordon = s.host.Config, cordoned
		}
	}
	node, pods, known := k.watch.view(s.host.Name)
	var podsErr error
	if known {
		podsErr = errors.Join(k.syncPods(ctx, s, pods), s.createMirrors(ctx, node, pods))
	}
	if !k.pause.Wait(ctx) {
		return ctx.Err()
	}
	ready := k.hasNetwork(s)
	if err := s.postStatus(ctx, node, ready); err != nil {
		return err
	}
	k.mu.Lock()
	wasReady := k.ready
	k.ready = ready
	k.mu.Unlock()
	if ready != wasReady {
		k.changed()
	}
	return podsErr
}

func (k *Kubelet) hasNetwork(s *session) bool {
	return k.networked || s.host.Config.Cluster().Network().CNI().Name() != "none"
}

package talos

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

var renderers = map[string]func(kube.Site, config.Provider) (kube.Program, error){
	k8s.ControllerManagerID: kube.ControllerManager, k8s.SchedulerID: kube.Scheduler,
}

// A trial says whether a node's own controller manager or scheduler would run. The world's lock guards it.
type trial struct {
	settings any
	done     bool
	failure  error
}

func (t *trial) passed() bool { return t != nil && t.done && t.failure == nil }

// A podContainer is a static pod's, as the container runtime lists it.
type podContainer struct {
	id, display, pod, name string
	running                bool
	log                    func() string
}

func (n *node) site(name string, cfg config.Provider) kube.Site {
	return kube.Site{Root: filepath.Join(n.m.dir, name), Tools: n.w.opts.Tools, Server: n.apiServerAddress(n.network, cfg)}
}

// checkStaticPods returns why Talos cannot render them, such as an argument that it does not let a config set.
func (n *node) checkStaticPods(cfg config.Provider) error {
	if _, err := kube.APIServer(n.site(k8s.APIServerID, cfg), cfg, nil); err != nil {
		return fmt.Errorf("error updating static pod for %q: %w", k8s.APIServerConfigType, err)
	}
	for name, render := range renderers {
		if _, err := render(n.site(name, cfg), cfg); err != nil {
			return fmt.Errorf("error updating static pod for %q: %w", name, err)
		}
	}
	return nil
}

// takeUpStaticPods hands the kubelet the pods of a config that could be rendered.
func (n *node) takeUpStaticPods(cfg config.Provider, done *progress) {
	done.staticPods, done.apiServer = done.wantedPods, nil
	if program, err := kube.APIServer(n.site(k8s.APIServerID, cfg), cfg, n.network.names()); err == nil && kube.IsPublished(cfg.Cluster().APIServer().Image()) {
		done.apiServer = &program
	}
	manager, scheduler := cfg.Cluster().ControllerManager(), cfg.Cluster().Scheduler()
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	n.podsConfig = cfg
	n.try(k8s.ControllerManagerID, manager.Image(), manager.ExtraArgs(), cfg)
	n.try(k8s.SchedulerID, scheduler.Image(), scheduler.ExtraArgs(), cfg)
	n.m.cluster.wake()
}

// try needs the lock, as do the methods after it.
func (n *node) try(name, image string, args map[string][]string, cfg config.Provider) {
	t := &trial{settings: []any{image, args}}
	if old := n.trials[name]; old != nil && reflect.DeepEqual(old.settings, t.settings) {
		return
	}
	n.trials[name] = t
	if !kube.IsPublished(image) || len(args) == 0 {
		t.done = kube.IsPublished(image)
		return
	}
	site := n.site(name, cfg)
	site.Root = n.w.folder("trials", n.m.name+"-"+name)
	n.tasks.Go(func() {
		err := kube.Try(n.ctx, site, renderers[name], cfg)
		n.w.locked(func() { t.done, t.failure = true, err })
	})
}

// staticPods also brings the node's containers up to date.
func (n *node) staticPods(done *progress) []kube.StaticPod {
	n.containers = nil
	if !done.podsStarted || n.m.cluster == nil {
		return nil
	}
	pods := slices.Clone(done.staticPods)
	for i := range pods {
		pod := &pods[i]
		c, exits := podContainer{name: pod.Name, pod: "kube-system/" + pod.Name + "-" + n.network.nodename}, 0
		if process := n.apiServer; pod.Name == k8s.APIServerID {
			c.running, c.log, exits, pod.Ready = process.Running(), process.Log, process.Exits(), process.Ready()
		} else {
			t := n.trials[pod.Name]
			c.running, c.log = t.passed(), func() string { return fmt.Sprint(t.failure) }
			pod.Ready = c.running && n.m.cluster.processes[pod.Name].Ready()
			if t.failure != nil {
				exits = 1
			}
		}
		switch {
		case !kube.IsPublished(pod.Image):
			pod.Waiting = "ImagePullBackOff"
		case !c.running && exits == 0:
			pod.Waiting = "ContainerCreating"
		default:
			if !c.running {
				pod.Waiting = "CrashLoopBackOff"
			}
			list := func(attempt int, running bool) string {
				c.id, c.running = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, n.bootID, pod.Hash(), attempt))), running
				c.display = fmt.Sprintf("%s:%s:%.12s", c.pod, c.name, c.id)
				n.containers = append(n.containers, c)
				return c.id
			}
			running := c.running
			// The kubelet keeps the last container that has ended.
			if exits > 0 {
				pod.Container = list(exits-1, false)
			}
			if running {
				pod.Container = list(exits, true)
			}
		}
	}
	return pods
}

// Containers lists those of the static pods alone.
func (machineService) Containers(ctx context.Context, in *machineapi.ContainersRequest) (*machineapi.ContainersResponse, error) {
	n, list := target(ctx), &machineapi.Container{}
	var containers []podContainer
	n.w.locked(func() { containers = n.containers })
	for _, c := range containers {
		if in.Namespace == constants.K8sContainerdNamespace {
			list.Containers = append(list.Containers, &machineapi.ContainerInfo{
				Namespace: in.Namespace, Id: c.display, InternalId: c.id, PodId: c.pod, Name: c.name,
				Status: map[bool]string{true: "CONTAINER_RUNNING", false: "CONTAINER_EXITED"}[c.running],
			})
		}
	}
	return &machineapi.ContainersResponse{Messages: []*machineapi.Container{list}}, nil
}

package talos

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// readHealth fills in how far a node runs what its config says.
func readHealth(ctx context.Context, c *client.Client, controlPlane bool, t *cluster.Talos) error {
	var stage, controller, volume, pods, unreadyPods string
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		status, err := safe.StateGetByID[*runtime.MachineStatus](ctx, c.COSI, runtime.MachineStatusID)
		if err != nil {
			return err
		}
		t.Stage = status.TypedSpec().Stage.String()
		unreadyPods = unmetReason(status.TypedSpec(), "staticPods")
		stage, err = stageProblem(ctx, c, status.TypedSpec())
		return err
	})
	group.Go(func() error {
		failures, err := configFailures(ctx, c)
		if len(failures) > 0 {
			controller = failures[0].Error()
		}
		return err
	})
	if bytes.Contains(t.Config, []byte("VolumeConfig")) {
		group.Go(func() (err error) {
			volume, err = volumeProblem(ctx, c)
			return err
		})
	}
	if controlPlane {
		group.Go(func() (err error) {
			t.StaticPods, err = staticPods(ctx, c)
			if state.IsNotFoundError(err) {
				pods = "its static pods have not been made"
			} else if err != nil {
				// A node whose container runtime is down still takes a corrected config.
				pods = "its static pods cannot be read: " + plain(err).Error()
			}
			return nil
		})
	}
	err := group.Wait()
	t.Problem = cmp.Or(controller, volume, stage, pods)
	// While Kubernetes is down, nothing else shows an API server that crashes some time after each start.
	if server, found := t.StaticPods[k8s.APIServerID]; found {
		server.Unready = strings.Contains(unreadyPods, "kube-system/"+k8s.APIServerID+"-")
		t.StaticPods[k8s.APIServerID] = server
	}
	return err
}

func unmetReason(status *runtime.MachineStatusSpec, name string) string {
	for _, condition := range status.Status.UnmetConditions {
		if condition.Name == name {
			return condition.Reason
		}
	}
	return ""
}

// stageProblem leaves the Node out, which waits for a pod network that may be the user's to install.
// A boot that does not finish matters even with a Ready Node: after 70 minutes Talos reboots, and reverts an upgrade.
func stageProblem(ctx context.Context, c *client.Client, status *runtime.MachineStatusSpec) (string, error) {
	unmet := essentialsIn(unmetReason(status, "services"))
	booting := status.Stage == runtime.MachineStageBooting
	switch {
	case status.Stage != runtime.MachineStageRunning && !booting:
		return "Talos is " + status.Stage.String(), nil
	case !booting && unmet == "":
		return "", nil
	}
	services, err := servicesDown(ctx, c)
	var parts []string
	if booting {
		parts = append(parts, "Talos has not finished booting")
	}
	for _, service := range services {
		if booting || slices.Contains(essentialServices, service.GetId()) {
			parts = append(parts, describeService(service))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), unmet), err
}

// essentialServices are those that count after the boot. On a busy node the others miss a health check now and then,
// and one that is really down takes these or the Node with it.
var essentialServices = []string{"kubelet", "etcd"}

// essentialsIn filters a list of Talos's, such as "containerd not healthy, kubelet not running".
func essentialsIn(problems string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(problems, ", "), func(problem string) bool {
		service, _, _ := strings.Cut(problem, " ")
		return !slices.Contains(essentialServices, service)
	}), ", ")
}

func servicesDown(ctx context.Context, c *client.Client) (down []*machine.ServiceInfo, _ error) {
	answer, err := c.ServiceList(ctx)
	for _, message := range answer.GetMessages() {
		for _, service := range message.GetServices() {
			up := service.GetState() == "Running" && (service.GetHealth().GetHealthy() || service.GetHealth().GetUnknown())
			// An extension may do its work once and end.
			done := service.GetState() == "Skipped" || service.GetState() == "Finished" && strings.HasPrefix(service.GetId(), "ext-")
			if !up && !done {
				down = append(down, service)
			}
		}
	}
	return down, err
}

func failingService(service *machine.ServiceInfo) api.FailingService {
	state, last := strings.ToLower(service.GetState()), ""
	if events := service.GetEvents().GetEvents(); len(events) > 0 {
		last = events[len(events)-1].GetMsg()
	}
	if state == "running" {
		state, last = "not healthy", service.GetHealth().GetLastMessage()
	}
	return api.FailingService{Name: service.GetId(), State: state, Message: strings.Join(strings.Fields(last), " ")}
}

func describeService(service *machine.ServiceInfo) string {
	failing := failingService(service)
	text := fmt.Sprintf("service %s is %s", failing.Name, failing.State)
	if failing.Message != "" {
		text += " (" + failing.Message + ")"
	}
	return text
}

// volumeProblem finds a volume that did not come about. Talos finishes its boot without a user volume.
func volumeProblem(ctx context.Context, c *client.Client) (string, error) {
	volumes, err := safe.StateListAll[*block.VolumeStatus](ctx, c.COSI)
	for volume := range volumes.All() {
		id, spec := volume.Metadata().ID(), volume.TypedSpec()
		if spec.Phase == block.VolumePhaseFailed || spec.Phase != block.VolumePhaseReady && strings.HasPrefix(id, constants.UserVolumePrefix) {
			return strings.TrimSuffix(fmt.Sprintf("volume %s is %s: %s", id, spec.Phase, strings.Join(strings.Fields(spec.ErrorMessage), " ")), ": "), nil
		}
	}
	return "", err
}

// Diagnose returns what the node says that may explain a wait that has timed out, a line for each finding.
func (n Node) Diagnose(ctx context.Context) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	addLog := func(name, log string) {
		if last := lastError(log); last != "" {
			add("the log of %s has: %s", name, last)
		}
	}
	// Each part is of use without the others, so one that cannot be read is left out.
	_ = n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) error {
		if status, err := safe.StateGetByID[*runtime.MachineStatus](ctx, c.COSI, runtime.MachineStatusID); err == nil {
			add("Talos is at stage %s", status.TypedSpec().Stage)
			for _, unmet := range status.TypedSpec().Status.UnmetConditions {
				add("it waits for %s: %s", unmet.Name, unmet.Reason)
			}
		}
		services, _ := servicesDown(ctx, c)
		for _, service := range services {
			add("%s", describeService(service))
			log, _ := tail(ctx, c, constants.SystemContainerdNamespace, common.ContainerDriver_CONTAINERD, service.GetId(), serviceLogLines)
			addLog(service.GetId(), log)
		}
		failures, _ := controllerFailures(ctx, c)
		for _, failure := range failures {
			add("%v", failure)
		}
		containers, _ := staticContainers(ctx, c)
		for _, container := range containers {
			if container.GetStatus() != containerRunning {
				log, _ := tail(ctx, c, constants.K8sContainerdNamespace, common.ContainerDriver_CRI, container.GetId(), serviceLogLines)
				addLog(container.GetName(), log)
			}
		}
		return nil
	})
	return slices.Compact(lines)
}

// serviceLogLines reach past the usage text that a program prints after a flag that it does not know.
const serviceLogLines = 500

// lastError returns the last line of a log that reads like the reason for an exit, or else its last line.
func lastError(log string) string {
	const longest = 300
	lines := strings.Split(strings.TrimSpace(log), "\n")
	found := lines[len(lines)-1]
	for _, line := range slices.Backward(lines) {
		if slices.ContainsFunc(exitReasons, func(reason string) bool { return strings.Contains(line, reason) }) {
			found = line
			break
		}
	}
	return fmt.Sprintf("%.*s", longest, found)
}

var exitReasons = []string{"Error: ", "command failed", "flag provided but not defined", "invalid value ", `"level":"fatal"`}

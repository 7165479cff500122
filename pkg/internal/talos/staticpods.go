package talos

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const containerRunning = "CONTAINER_RUNNING"

var controlPlaneParts = []string{k8s.APIServerID, k8s.ControllerManagerID, k8s.SchedulerID}

// staticPods returns the enabled parts of a node's Kubernetes control plane.
func staticPods(ctx context.Context, c *client.Client) (map[string]cluster.StaticPod, error) {
	server, serverErr := safe.StateGetByID[*k8s.APIServerConfig](ctx, c.COSI, k8s.APIServerConfigID)
	controllers, controllersErr := safe.StateGetByID[*k8s.ControllerManagerConfig](ctx, c.COSI, k8s.ControllerManagerConfigID)
	scheduler, schedulerErr := safe.StateGetByID[*k8s.SchedulerConfig](ctx, c.COSI, k8s.SchedulerConfigID)
	files, filesErr := safe.StateGetByID[*k8s.ConfigStatus](ctx, c.COSI, k8s.ConfigStatusStaticPodID)
	keys, keysErr := safe.StateGetByID[*k8s.SecretsStatus](ctx, c.COSI, k8s.StaticPodSecretsStaticPodID)
	containers, containersErr := staticContainers(ctx, c)
	if err := cmp.Or(serverErr, controllersErr, schedulerErr, filesErr, keysErr, containersErr); err != nil {
		return nil, err
	}
	pods := map[string]cluster.StaticPod{}
	add := func(name string, settings resource.Resource) {
		pod := cluster.StaticPod{Revision: map[string]string{
			constants.AnnotationStaticPodConfigVersion:  settings.Metadata().Version().String(),
			constants.AnnotationStaticPodSecretsVersion: keys.TypedSpec().Version,
		}}
		for _, container := range containers {
			if container.GetName() == name && container.GetStatus() == containerRunning {
				pod.Containers = append(pod.Containers, container.GetInternalId())
			}
		}
		pods[name] = pod
	}
	add(k8s.APIServerID, server)
	// Policies for audit, admission and authorization restart the API server through this one.
	pods[k8s.APIServerID].Revision[constants.AnnotationStaticPodConfigFileVersion] = files.TypedSpec().Version
	if controllers.TypedSpec().Enabled {
		add(k8s.ControllerManagerID, controllers)
	}
	if scheduler.TypedSpec().Enabled {
		add(k8s.SchedulerID, scheduler)
	}
	return pods, nil
}

// staticContainers asks the container runtime, which answers while Kubernetes does not.
func staticContainers(ctx context.Context, c *client.Client) ([]*machine.ContainerInfo, error) {
	answer, err := c.Containers(ctx, constants.K8sContainerdNamespace, common.ContainerDriver_CRI)
	var found []*machine.ContainerInfo
	for _, message := range answer.GetMessages() {
		for _, container := range message.GetContainers() {
			if name := container.GetName(); slices.Contains(controlPlaneParts, name) && strings.HasPrefix(container.GetPodId(), "kube-system/"+name+"-") {
				found = append(found, container)
			}
		}
	}
	return found, err
}

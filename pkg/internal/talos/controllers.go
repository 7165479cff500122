package talos

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/constants"
)

// controllerLogLines reach back past the longest pause, 90 s, after which a failed controller tries again.
const controllerLogLines = 200

// renderingControllers fail only for a config that Talos has accepted and cannot use. What they made of the
// config before it stays in use, so nothing else shows that.
var renderingControllers = []string{
	"k8s.KubeletSpecController", "k8s.ControlPlaneStaticPodController", "k8s.RenderConfigsStaticPodController", "k8s.ManifestController",
}

// kernelControllers fail for a sysctl or a module that the kernel lacks, which may yet appear while the node boots.
var kernelControllers = []string{"runtime.KernelParamSpecController", "runtime.KernelModuleSpecController"}

// A Failure is the last error of a Talos controller that has not started again since.
type Failure struct {
	Controller, Cause string
	// At tells one attempt from the next.
	At string
}

func (f Failure) Error() string { return "Talos's " + f.Controller + " fails: " + f.Cause }

// Final reports whether only another config can end the failure.
func (f Failure) Final() bool { return slices.Contains(renderingControllers, f.Controller) }

func (f Failure) concernsConfig() bool {
	return f.Final() || slices.Contains(kernelControllers, f.Controller)
}

// ConfigFailures returns the controllers that cannot carry the node's config out.
func (n Node) ConfigFailures(ctx context.Context) ([]Failure, error) {
	return read(ctx, n, configFailures)
}

func configFailures(ctx context.Context, c *client.Client) ([]Failure, error) {
	failures, err := controllerFailures(ctx, c)
	return slices.DeleteFunc(failures, func(f Failure) bool { return !f.concernsConfig() }), err
}

// controllerFailures reads the log, since Talos has no resource for the state of a controller.
func controllerFailures(ctx context.Context, c *client.Client) ([]Failure, error) {
	log, err := tail(ctx, c, constants.SystemContainerdNamespace, common.ContainerDriver_CONTAINERD, "controller-runtime", controllerLogLines)
	return failuresIn(log), err
}

var controllerEntry = regexp.MustCompile(`(?m)^(\S+) \S+ controller (failed|starting) (\{.*\})$`)

func failuresIn(log string) []Failure {
	failing := map[string]Failure{}
	for _, entry := range controllerEntry.FindAllStringSubmatch(log, -1) {
		var fields struct{ Controller, Error string }
		if json.Unmarshal([]byte(entry[3]), &fields) != nil {
			continue
		}
		if entry[2] == "starting" {
			delete(failing, fields.Controller)
		} else {
			failing[fields.Controller] = Failure{Controller: fields.Controller, Cause: strings.Join(strings.Fields(fields.Error), " "), At: entry[1]}
		}
	}
	return slices.SortedFunc(maps.Values(failing), func(a, b Failure) int { return strings.Compare(a.Controller, b.Controller) })
}

func tail(ctx context.Context, c *client.Client, namespace string, driver common.ContainerDriver, id string, lines int32) (string, error) {
	stream, err := c.Logs(ctx, namespace, driver, id, false, lines)
	if err != nil {
		return "", err
	}
	log, err := client.ReadStream(stream)
	if err != nil {
		return "", err
	}
	defer log.Close()
	text, err := io.ReadAll(log)
	if err == nil {
		// Machinery turns a stream that was cut into one that has ended.
		err = ctx.Err()
	}
	return string(text), err
}

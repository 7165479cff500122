package talos

import (
	"fmt"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
)

// Logs has the controllers' log, and of a service or a static pod what it said as it failed. It does not follow.
func (machineService) Logs(in *machineapi.LogsRequest, out grpc.ServerStreamingServer[common.Data]) error {
	n := target(out.Context())
	var log string
	var found bool
	n.w.locked(func() {
		if in.Namespace == constants.SystemContainerdNamespace || in.Id == "kubelet" {
			log = n.services[in.Id].log
			_, found = n.services[in.Id]
			if in.Id == "controller-runtime" {
				log, found = strings.Join(n.controllerLog, "\n"), true
			}
			return
		}
		for _, c := range n.containers {
			if c.display == in.Id {
				log, found = c.log(), true
			}
		}
	})
	if !found {
		return fmt.Errorf("log %q was not registered", in.Id)
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	if in.TailLines >= 0 {
		lines = lines[max(0, len(lines)-int(in.TailLines)):]
	}
	return out.Send(&common.Data{Bytes: []byte(strings.Join(lines, "\n") + "\n")})
}

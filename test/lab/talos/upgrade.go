package talos

import (
	"context"
	"errors"
	"fmt"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"google.golang.org/grpc"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

//nolint:staticcheck // Deprecated in 1.13, and all that 1.12 has.
func (machineService) Upgrade(ctx context.Context, in *machineapi.UpgradeRequest) (*machineapi.UpgradeResponse, error) {
	n := target(ctx)
	image, err := n.resolveInstaller(in.Image)
	if err != nil {
		return nil, fmt.Errorf("error validating installer image %q: %w", in.Image, err)
	}
	preserveSkipsChecks := n.atLeast("1.13.5") || (n.atLeast("1.12.9") && !n.atLeast("1.13.0"))
	if _, cfg := n.current(); isControlPlane(cfg) && !in.Force && (!in.Preserve || !preserveSkipsChecks) {
		if err := n.checkEtcdForUpgrade(ctx); err != nil {
			return nil, fmt.Errorf("error validating etcd for upgrade: %v", err) //nolint:errorlint // The cause must not become the status.
		}
	}
	actor := n.begin(ctx, sequence{
		name: "upgrade", stage: runtime.MachineStageUpgrading, how: rebooted, drain: !in.Stage, reboot: true,
		prepare: func() error { return n.install(image) },
	})
	return &machineapi.UpgradeResponse{Messages: []*machineapi.Upgrade{{Ack: "Upgrade request received", ActorId: actor}}}, nil
}

func (n *node) resolveInstaller(ref string) (guest.Image, error) {
	_, cfg := n.current()
	return n.pullInstaller(cfg, ref)
}

// install writes the image that the next boot runs, after the installer's own checks of the active config and of the versions.
func (n *node) install(image guest.Image) error {
	_, cfg := n.current()
	if err := installerLoads(image.Version, cfg); err != nil {
		return fmt.Errorf("error loading machine configuration: %w", err)
	}
	host, err := compatibility.ParseTalosVersion(&machineapi.VersionInfo{Tag: n.image.Version})
	if err != nil {
		return err
	}
	next, err := compatibility.ParseTalosVersion(&machineapi.VersionInfo{Tag: image.Version})
	if err == nil && !atLeast(image.Version, "1.14.0") { // The library knows no ranges for those.
		err = next.UpgradeableFrom(host)
	}
	if err != nil {
		return fmt.Errorf("pre-flight checks failed: %w", err)
	}
	image.Platform = n.image.Platform
	n.w.locked(func() { n.m.image = image })
	return nil
}

type lifecycleService struct {
	machineapi.UnimplementedLifecycleServiceServer
}

// Upgrade only installs: the checks of etcd, the drain and the reboot are the caller's.
func (lifecycleService) Upgrade(in *machineapi.LifecycleServiceUpgradeRequest, out grpc.ServerStreamingServer[machineapi.LifecycleServiceUpgradeResponse]) error {
	n := target(out.Context())
	image, err := n.resolveInstaller(in.GetSource().GetImageName())
	if err != nil {
		return fmt.Errorf("installer image %q not found: %w", in.GetSource().GetImageName(), err)
	}
	message, exit := "installation of "+image.Version+" complete", int32(0)
	if err := n.install(image); err != nil {
		message, exit = err.Error(), 1
	}
	send := func(progress *machineapi.LifecycleServiceInstallProgress) error {
		return out.Send(&machineapi.LifecycleServiceUpgradeResponse{Progress: progress})
	}
	return errors.Join(
		send(&machineapi.LifecycleServiceInstallProgress{Response: &machineapi.LifecycleServiceInstallProgress_Message{Message: message}}),
		send(&machineapi.LifecycleServiceInstallProgress{Response: &machineapi.LifecycleServiceInstallProgress_ExitCode{ExitCode: exit}}),
	)
}

package talos

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// machineService answers for whichever node a call was routed to, as do the other services.
type machineService struct {
	machineapi.UnimplementedMachineServiceServer
}

func (machineService) Version(ctx context.Context, _ *emptypb.Empty) (*machineapi.VersionResponse, error) {
	n := target(ctx)
	version := &machineapi.Version{
		Version:  &machineapi.VersionInfo{Tag: n.image.Version, Os: "linux", Arch: "amd64"},
		Platform: &machineapi.PlatformInfo{Name: n.image.Platform, Mode: n.mode()},
	}
	if _, cfg := n.current(); cfg != nil {
		version.Features = &machineapi.FeaturesInfo{Rbac: true}
	}
	return &machineapi.VersionResponse{Messages: []*machineapi.Version{version}}, nil
}

func (machineService) Hostname(ctx context.Context, _ *emptypb.Empty) (*machineapi.HostnameResponse, error) {
	network, _ := target(ctx).current()
	return &machineapi.HostnameResponse{Messages: []*machineapi.Hostname{{Hostname: network.hostname}}}, nil
}

func (machineService) Read(in *machineapi.ReadRequest, out grpc.ServerStreamingServer[common.Data]) error {
	n := target(out.Context())
	content, found := map[string]string{
		"/proc/sys/kernel/random/boot_id": n.bootID,
		"/sys/class/dmi/id/product_uuid":  n.hardware.UUID,
		"/proc/cmdline":                   strings.Join(append([]string{"talos.platform=" + n.image.Platform}, n.image.KernelArgs...), " "),
	}[in.Path]
	if !found {
		return status.Errorf(codes.NotFound, "stat %s: no such file or directory", in.Path)
	}
	return out.Send(&common.Data{Bytes: []byte(content + "\n")})
}

func (n *node) requireControlPlane(what string) error {
	if _, cfg := n.current(); !isControlPlane(cfg) {
		return status.Errorf(codes.Unimplemented, "%s is only available on control plane nodes", what)
	}
	return nil
}

func (machineService) Kubeconfig(_ *emptypb.Empty, out grpc.ServerStreamingServer[common.Data]) error {
	n := target(out.Context())
	if err := n.requireControlPlane("kubeconfig"); err != nil {
		return err
	}
	_, cfg := n.current()
	kubeconfig, err := kube.AdminKubeconfig(cfg)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	if err := files.WriteHeader(&tar.Header{Name: "kubeconfig", Size: int64(len(kubeconfig)), Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err = files.Write(kubeconfig)
	// Talos does not write the end of the archive either.
	if err := errors.Join(err, zipped.Close()); err != nil {
		return err
	}
	return out.Send(&common.Data{Bytes: archive.Bytes()})
}

func (machineService) ServiceList(ctx context.Context, _ *emptypb.Empty) (*machineapi.ServiceListResponse, error) {
	n := target(ctx)
	var known services
	n.w.locked(func() { known = n.services })
	list := &machineapi.ServiceList{}
	for _, id := range slices.Sorted(maps.Keys(known)) {
		s, events := known[id], &machineapi.ServiceEvents{}
		if s.event != "" {
			events.Events = []*machineapi.ServiceEvent{{Msg: s.event, State: s.state, Ts: timestamppb.New(n.bootedAt)}}
		}
		list.Services = append(list.Services, &machineapi.ServiceInfo{
			Id: id, State: s.state, Events: events,
			Health: &machineapi.ServiceHealth{Healthy: s.healthy, Unknown: s.unchecked || s.state != serviceRunning},
		})
	}
	return &machineapi.ServiceListResponse{Messages: []*machineapi.ServiceList{list}}, nil
}

// ServiceRestart is simulated for the kubelet alone.
func (machineService) ServiceRestart(ctx context.Context, in *machineapi.ServiceRestartRequest) (*machineapi.ServiceRestartResponse, error) {
	if in.Id != "kubelet" {
		return nil, status.Errorf(codes.Unimplemented, "the lab does not restart service %q", in.Id)
	}
	n := target(ctx)
	var kubelet *kube.Kubelet
	n.w.locked(func() { kubelet = n.kubelet })
	if kubelet == nil {
		return nil, status.Errorf(codes.Unknown, "service %q not defined", in.Id)
	}
	kubelet.Restart()
	return &machineapi.ServiceRestartResponse{Messages: []*machineapi.ServiceRestart{{Resp: `Service "kubelet" restarted`}}}, nil
}

//nolint:staticcheck // Deprecated in 1.13, and all that 1.12 has.
func (machineService) ImagePull(ctx context.Context, in *machineapi.ImagePullRequest) (*machineapi.ImagePullResponse, error) {
	if err := target(ctx).pull(in.Reference); err != nil {
		return nil, err
	}
	return &machineapi.ImagePullResponse{Messages: []*machineapi.ImagePull{{}}}, nil
}

type imageService struct {
	machineapi.UnimplementedImageServiceServer
}

func (imageService) Pull(in *machineapi.ImageServicePullRequest, out grpc.ServerStreamingServer[machineapi.ImageServicePullResponse]) error {
	if err := target(out.Context()).pull(in.ImageRef); err != nil {
		return err
	}
	return out.Send(&machineapi.ImageServicePullResponse{Response: &machineapi.ImageServicePullResponse_Name{Name: in.ImageRef}})
}

// pull finds any image but an installer that the factory does not have, and a Kubernetes that was never released.
func (n *node) pull(ref string) error {
	if ref == "" || strings.ContainsAny(ref, " \n") {
		return fmt.Errorf("failed to parse image reference %q: invalid reference format", ref)
	}
	if strings.Contains(ref, "installer") {
		if _, err := n.resolveInstaller(ref); err != nil {
			return status.Errorf(codes.NotFound, "error pulling image: %v", err)
		}
	} else if !kube.IsPublished(ref) {
		return status.Errorf(codes.NotFound, "error pulling image: failed to resolve reference %q: not found", ref)
	}
	return nil
}

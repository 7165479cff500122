package talos

import (
	"context"
	"errors"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/cosi-project/runtime/pkg/state/impl/inmem"
	"github.com/cosi-project/runtime/pkg/state/impl/namespaced"
	cosiserver "github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"github.com/cosi-project/runtime/pkg/state/registry"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	configres "github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	networkres "github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (n *node) newResources() state.State {
	// A short history keeps a thousand nodes small.
	build := inmem.NewStateWithOptions(inmem.WithHistoryInitialCapacity(8), inmem.WithHistoryMaxCapacity(64), inmem.WithHistoryGap(2))
	resources := state.WrapCore(namespaced.NewState(func(namespace resource.Namespace) state.CoreState { return build(namespace) }))
	namespaces, kinds := registry.NewNamespaceRegistry(resources), registry.NewResourceRegistry(resources)
	errs := []error{namespaces.RegisterDefault(n.ctx), kinds.RegisterDefault(n.ctx)}
	for _, namespace := range []string{
		runtime.NamespaceName, configres.NamespaceName, k8s.NamespaceName, k8s.ControlPlaneNamespaceName,
		etcd.NamespaceName, hardware.NamespaceName, networkres.NamespaceName, secrets.NamespaceName,
	} {
		errs = append(errs, namespaces.Register(n.ctx, namespace, ""))
	}
	for _, kind := range []meta.ResourceWithRD{
		&configres.MachineConfig{}, &configres.MachineType{},
		&runtime.MachineStatus{}, &runtime.Version{}, &runtime.ExtensionStatus{}, &runtime.PlatformMetadata{}, &v1alpha1.Service{},
		&k8s.Nodename{}, &k8s.KubeletSpec{}, &k8s.Manifest{}, &k8s.APIServerConfig{}, &k8s.ControllerManagerConfig{}, &k8s.SchedulerConfig{},
		&k8s.AdmissionControlConfig{}, &k8s.AuditPolicyConfig{}, &k8s.ConfigStatus{}, &k8s.SecretsStatus{},
		&etcd.Member{}, &hardware.SystemInformation{}, &networkres.HostnameStatus{}, &networkres.NodeAddress{},
		&networkres.AddressSpec{}, &networkres.LinkStatus{}, &block.Disk{}, &block.SystemDisk{}, &runtime.MetaKey{}, &runtime.SecurityState{},
		&block.DiscoveredVolume{}, &block.VolumeStatus{}, &runtime.KernelCmdline{}, &runtime.BootedEntry{}, &secrets.API{}, &secrets.KubernetesRoot{},
	} {
		errs = append(errs, kinds.Register(n.ctx, kind))
	}
	if err := errors.Join(errs...); err != nil {
		n.m.logf("resources: %v", err)
	}
	return resources
}

// put stores a resource, and returns its version, which grows only when the content changes.
func (n *node) put(r resource.Resource) string {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	return n.store(r)
}

func (n *node) store(r resource.Resource) string {
	old, err := n.resources.Get(n.ctx, r.Metadata())
	if state.IsNotFoundError(err) {
		err = n.resources.Create(n.ctx, r)
	} else if err == nil {
		if r.Metadata().SetVersion(old.Metadata().Version()); !resource.Equal(old, r) {
			err = n.resources.Update(n.ctx, r)
		}
	}
	if err != nil {
		n.m.logf("resources: %v", err)
	}
	return r.Metadata().Version().String()
}

// prune removes the resources of a kind that are not to be kept.
func (n *node) prune(kind resource.Kind, keep func(id string) bool) {
	list, err := n.resources.List(n.ctx, kind)
	for _, r := range list.Items {
		if !keep(r.Metadata().ID()) {
			err = errors.Join(err, n.resources.Destroy(n.ctx, r.Metadata()))
		}
	}
	if err != nil {
		n.m.logf("resources: %v", err)
	}
}

type stateService struct {
	cosiapi.UnimplementedStateServer
}

// stateOf serves the target's resources as far as the caller may see them.
func stateOf(ctx context.Context) *cosiserver.State {
	resources := target(ctx).resources
	return cosiserver.NewState(state.Filter(resources, func(ctx context.Context, access state.Access) error {
		if !access.Verb.Readonly() {
			return status.Error(codes.PermissionDenied, "write access is not allowed")
		}
		kind, err := safe.StateGetByID[*meta.ResourceDefinition](ctx, resources, strings.ToLower(access.ResourceType))
		if err != nil {
			return status.Errorf(codes.PermissionDenied, "resource type %q is not supported", access.ResourceType)
		}
		if kind.TypedSpec().Sensitivity == meta.Sensitive && !rolesOf(ctx).Includes(role.Admin) {
			return errNotAuthorized()
		}
		if _, err := safe.StateGetByID[*meta.Namespace](ctx, resources, access.ResourceNamespace); err != nil {
			return status.Errorf(codes.PermissionDenied, "namespace %q is not supported", access.ResourceNamespace)
		}
		return nil
	}))
}

func (stateService) Get(ctx context.Context, in *cosiapi.GetRequest) (*cosiapi.GetResponse, error) {
	return stateOf(ctx).Get(ctx, in)
}

func (stateService) List(in *cosiapi.ListRequest, out cosiapi.State_ListServer) error {
	return stateOf(out.Context()).List(in, out)
}

func (stateService) Watch(in *cosiapi.WatchRequest, out cosiapi.State_WatchServer) error {
	if err := stateOf(out.Context()).Watch(in, out); err != nil {
		return err
	}
	return out.Context().Err()
}

func (stateService) Create(ctx context.Context, in *cosiapi.CreateRequest) (*cosiapi.CreateResponse, error) {
	return stateOf(ctx).Create(ctx, in)
}

func (stateService) Update(ctx context.Context, in *cosiapi.UpdateRequest) (*cosiapi.UpdateResponse, error) {
	return stateOf(ctx).Update(ctx, in)
}

func (stateService) Destroy(ctx context.Context, in *cosiapi.DestroyRequest) (*cosiapi.DestroyResponse, error) {
	return stateOf(ctx).Destroy(ctx, in)
}

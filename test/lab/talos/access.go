package talos

import (
	"context"
	"path"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

func errNotAuthorized() error { return status.Error(codes.PermissionDenied, "not authorized") }

// rolesOf reads the roles from the caller's certificate. Only maintenance mode lets anyone in without one.
func rolesOf(ctx context.Context) role.Set {
	caller, _ := peer.FromContext(ctx)
	certificates := caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates
	if len(certificates) == 0 {
		return role.MakeSet(role.Reader)
	}
	roles, _ := role.Parse(certificates[0].Subject.Organization)
	return roles
}

func allowedRoles(call string) role.Set {
	switch call {
	case "Version", "Hostname", "Events", "ServiceList", "Containers", "Logs", "Get", "List", "Watch":
		return role.MakeSet(role.Admin, role.Operator, role.Reader)
	case "EtcdMemberList", "EtcdStatus", "EtcdAlarmList":
		return role.MakeSet(role.Admin, role.Operator, role.Reader, role.EtcdBackup)
	case "EtcdSnapshot":
		return role.MakeSet(role.Admin, role.Operator, role.EtcdBackup)
	case "Reboot", "Shutdown", "ServiceRestart", "ImagePull", "Pull", "EtcdAlarmDisarm", "EtcdDefragment":
		return role.MakeSet(role.Admin, role.Operator)
	}
	return role.MakeSet(role.Admin)
}

func (n *node) authorize(ctx context.Context, method string) error {
	service, call := path.Base(path.Dir(method)), path.Base(method)
	modern := n.atLeast("1.13.0")
	if !modern && (service == "machine.ImageService" || service == "machine.LifecycleService") {
		return status.Errorf(codes.Unimplemented, "unknown service %s", service)
	}
	if _, cfg := n.current(); cfg == nil {
		switch {
		case call == "ApplyConfiguration" || call == "BlockDeviceWipe":
			return nil
		case modern || strings.HasPrefix(service, "cosi."):
		case call == "Version" || call == "Upgrade" || call == "Reset" || call == "MetaWrite" || call == "MetaDelete":
			return status.Error(codes.Unimplemented, "API is not implemented in maintenance mode")
		default:
			return status.Errorf(codes.Unimplemented, "method %s not implemented", call)
		}
	}
	if !rolesOf(ctx).IncludesAny(allowedRoles(call)) {
		return errNotAuthorized()
	}
	return nil
}

// isWrite reports whether a call changes something. Pulling an image does not count.
func isWrite(method string, request any) bool {
	if request, ok := request.(interface{ GetDryRun() bool }); ok && request.GetDryRun() {
		return false
	}
	switch path.Base(method) {
	case "ApplyConfiguration", "Bootstrap", "Reboot", "Shutdown", "Reset", "Upgrade", "ServiceRestart", "MetaWrite", "MetaDelete", "BlockDeviceWipe",
		"EtcdForfeitLeadership", "EtcdLeaveCluster", "EtcdRemoveMemberByID", "EtcdRecover", "EtcdAlarmDisarm", "EtcdDefragment":
		return true
	}
	return false
}

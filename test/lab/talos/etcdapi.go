package talos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/common"
	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// withEtcd gives a call on a control plane a client of its own.
func withEtcd[T any](ctx context.Context, what string, scope etcdScope, call func(*clientv3.Client) (T, error)) (none T, _ error) {
	n := target(ctx)
	if err := n.requireControlPlane(what); err != nil {
		return none, err
	}
	client, err := n.etcdClient(ctx, scope)
	if err != nil {
		return none, fmt.Errorf("failed to create etcd client: %w", err)
	}
	defer func() { _ = client.Close() }()
	return call(client)
}

func (machineService) Bootstrap(ctx context.Context, in *machineapi.BootstrapRequest) (*machineapi.BootstrapResponse, error) {
	n := target(ctx)
	if err := n.requireControlPlane("bootstrap"); err != nil && n.atLeast("1.13.0") {
		return nil, err
	} else if err != nil {
		return nil, status.Error(codes.FailedPrecondition, "bootstrap can only be performed on a control plane node")
	}
	others, err := n.bootstrap(in)
	if err != nil {
		return nil, err
	}
	n.m.logf("bootstrap via API")
	if len(others) > 0 {
		n.w.violateForGood("a second bootstrap succeeded on %s while etcd has members: %s", n.m.name, strings.Join(others, ", "))
	}
	return &machineapi.BootstrapResponse{Messages: []*machineapi.Bootstrap{{}}}, nil
}

// bootstrap looks at this node's disk alone, and returns the members that it should have looked for.
func (n *node) bootstrap(in *machineapi.BootstrapRequest) (others []string, _ error) {
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.m.node != n || n.m.cluster == nil {
		return nil, status.Error(codes.FailedPrecondition, "bootstrap is not available yet")
	}
	if n.m.etcd != nil {
		return nil, status.Error(codes.AlreadyExists, "etcd data directory is not empty")
	}
	others = n.m.otherMembers(in.RecoverEtcd)
	peer := etcdURL(n.network.address, constants.EtcdPeerPort).String()
	data := n.m.newEtcdData(embed.ClusterStateFlagNew, n.network.hostname+"="+peer)
	if in.RecoverEtcd {
		data.restore = &snapshot.RestoreConfig{
			SnapshotPath: n.m.snapshotPath(), Name: n.network.hostname, OutputDataDir: data.dir, PeerURLs: []string{peer},
			InitialCluster: data.initialCluster, InitialClusterToken: data.token, SkipHashCheck: in.RecoverSkipHashCheck,
		}
	}
	n.etcd.alarm.Ring()
	return others, nil
}

func (machineService) EtcdMemberList(ctx context.Context, in *machineapi.EtcdMemberListRequest) (*machineapi.EtcdMemberListResponse, error) {
	return withEtcd(ctx, "member list", etcdScope(in.QueryLocal), func(client *clientv3.Client) (*machineapi.EtcdMemberListResponse, error) {
		list, err := client.MemberList(clientv3.WithRequireLeader(ctx))
		if err != nil {
			return nil, err
		}
		members := &machineapi.EtcdMembers{}
		for _, m := range list.Members {
			members.LegacyMembers = append(members.LegacyMembers, m.Name)
			members.Members = append(members.Members,
				&machineapi.EtcdMember{Id: m.ID, Hostname: m.Name, PeerUrls: m.PeerURLs, ClientUrls: m.ClientURLs, IsLearner: m.IsLearner})
		}
		return &machineapi.EtcdMemberListResponse{Messages: []*machineapi.EtcdMembers{members}}, nil
	})
}

func (machineService) EtcdStatus(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdStatusResponse, error) {
	return withEtcd(ctx, "etcd status", localMember, func(client *clientv3.Client) (*machineapi.EtcdStatusResponse, error) {
		s, err := client.Status(ctx, client.Endpoints()[0])
		if err != nil {
			return nil, fmt.Errorf("failed to query etcd status: %w", err)
		}
		return &machineapi.EtcdStatusResponse{Messages: []*machineapi.EtcdStatus{{MemberStatus: &machineapi.EtcdMemberStatus{
			MemberId: s.Header.MemberId, ProtocolVersion: s.Version, StorageVersion: s.StorageVersion, DbSize: s.DbSize, DbSizeInUse: s.DbSizeInUse,
			Leader: s.Leader, RaftIndex: s.RaftIndex, RaftTerm: s.RaftTerm, RaftAppliedIndex: s.RaftAppliedIndex, Errors: s.Errors, IsLearner: s.IsLearner,
		}}}}, nil
	})
}

func alarmsOf(response *clientv3.AlarmResponse) []*machineapi.EtcdMemberAlarm {
	var alarms []*machineapi.EtcdMemberAlarm
	for _, alarm := range response.Alarms {
		alarms = append(alarms, &machineapi.EtcdMemberAlarm{MemberId: alarm.MemberID, Alarm: machineapi.EtcdMemberAlarm_AlarmType(alarm.Alarm)})
	}
	return alarms
}

func (machineService) EtcdAlarmList(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdAlarmListResponse, error) {
	return withEtcd(ctx, "etcd alarm list", localMember, func(client *clientv3.Client) (*machineapi.EtcdAlarmListResponse, error) {
		response, err := client.AlarmList(ctx)
		if err != nil {
			return nil, fmt.Errorf("failed to list etcd alarms: %w", err)
		}
		return &machineapi.EtcdAlarmListResponse{Messages: []*machineapi.EtcdAlarm{{MemberAlarms: alarmsOf(response)}}}, nil
	})
}

func (machineService) EtcdAlarmDisarm(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdAlarmDisarmResponse, error) {
	return withEtcd(ctx, "etcd alarm disarm", localMember, func(client *clientv3.Client) (*machineapi.EtcdAlarmDisarmResponse, error) {
		response, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
		if err != nil {
			return nil, fmt.Errorf("failed to disarm etcd alarm: %w", err)
		}
		return &machineapi.EtcdAlarmDisarmResponse{Messages: []*machineapi.EtcdAlarmDisarm{{MemberAlarms: alarmsOf(response)}}}, nil
	})
}

func (machineService) EtcdDefragment(ctx context.Context, _ *emptypb.Empty) (*machineapi.EtcdDefragmentResponse, error) {
	return withEtcd(ctx, "etcd defragment", localMember, func(client *clientv3.Client) (*machineapi.EtcdDefragmentResponse, error) {
		if _, err := client.Defragment(ctx, client.Endpoints()[0]); err != nil {
			return nil, fmt.Errorf("failed to defragment etcd: %w", err)
		}
		return &machineapi.EtcdDefragmentResponse{Messages: []*machineapi.EtcdDefragment{{}}}, nil
	})
}

func (machineService) EtcdSnapshot(_ *machineapi.EtcdSnapshotRequest, out grpc.ServerStreamingServer[common.Data]) error {
	_, err := withEtcd(out.Context(), "etcd snapshot", localMember, func(client *clientv3.Client) (int64, error) {
		stream, err := client.SnapshotWithVersion(out.Context())
		if err != nil {
			return 0, fmt.Errorf("failed reading etcd snapshot: %w", err)
		}
		defer func() { _ = stream.Snapshot.Close() }()
		return io.Copy(chunkWriter{out}, stream.Snapshot)
	})
	return err
}

type chunkWriter struct {
	out grpc.ServerStreamingServer[common.Data]
}

func (w chunkWriter) Write(chunk []byte) (int, error) {
	return len(chunk), w.out.Send(&common.Data{Bytes: slices.Clone(chunk)})
}

func (machineService) EtcdRecover(in grpc.ClientStreamingServer[common.Data, machineapi.EtcdRecoverResponse]) error {
	n := target(in.Context())
	if err := n.requireControlPlane("etcd recover"); err != nil {
		return err
	}
	var content []byte
	for {
		chunk, err := in.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		content = append(content, chunk.Bytes...)
	}
	if err := os.WriteFile(n.m.snapshotPath(), content, 0o600); err != nil {
		return err
	}
	return in.SendAndClose(&machineapi.EtcdRecoverResponse{Messages: []*machineapi.EtcdRecover{{}}})
}

func (n *node) checkEtcdForUpgrade(ctx context.Context) error {
	_, cfg := n.current()
	check := func(member *etcdserverpb.Member) error {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		client, err := dialEtcd(ctx, cfg, member.ClientURLs)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		_, err = client.Get(ctx, "health")
		return err
	}
	list, err := withEtcd(ctx, "upgrade", anyMember, func(client *clientv3.Client) (*clientv3.MemberListResponse, error) {
		return client.MemberList(ctx)
	})
	if err != nil {
		return err
	}
	if len(list.Members) == 2 {
		return errors.New("etcd member count(2) is insufficient to maintain quorum if upgrade commences")
	}
	for _, member := range list.Members {
		if member.Name == "" {
			return fmt.Errorf("etcd member %016x is not started, all members must be running to perform an upgrade", member.ID)
		}
		if err := check(member); err != nil {
			return fmt.Errorf("etcd member %016x is not healthy; all members must be healthy to perform an upgrade: %w", member.ID, err)
		}
	}
	return nil
}

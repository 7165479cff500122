package talos

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const etcdHTTPPort = 2383

// A member is an etcd server inside this process.
type member struct {
	*embed.Etcd
	log *os.File

	mu      sync.Mutex
	clients []*grpc.Server
}

func etcdURL(address netip.Addr, port uint16) *url.URL {
	return &url.URL{Scheme: "https", Host: netip.AddrPortFrom(address, port).String()}
}

func issueMember(dir, name string, address netip.Addr, ca *kube.CA) (transport.TLSInfo, error) {
	secrets := transport.TLSInfo{
		CertFile: filepath.Join(dir, "etcd.crt"), KeyFile: filepath.Join(dir, "etcd.key"), TrustedCAFile: filepath.Join(dir, "etcd-ca.crt"),
		// On loopback every connection comes from 127.0.0.1.
		ClientCertAuth: true, SkipClientSANVerify: true,
	}
	crt, key, err := kube.Identity{CA: ca, Name: name, Hosts: []string{address.String()}}.Issue()
	if err != nil {
		return secrets, err
	}
	return secrets, errors.Join(os.WriteFile(secrets.CertFile, crt, 0o600), os.WriteFile(secrets.KeyFile, key, 0o600), os.WriteFile(secrets.TrustedCAFile, ca.Crt, 0o600))
}

func startMember(dir, name string, address netip.Addr, ca *kube.CA, data *etcdData) (_ *member, err error) {
	m := &member{}
	if m.log, err = openLog(dir, "etcd.log"); err != nil {
		return nil, err
	}
	secrets, err := issueMember(dir, name, address, ca)
	if err == nil {
		m.Etcd, err = embed.StartEtcd(m.config(name, address, secrets, data))
	}
	if err != nil {
		_ = m.log.Close()
		return nil, err
	}
	return m, nil
}

func (m *member) config(name string, address netip.Addr, secrets transport.TLSInfo, data *etcdData) *embed.Config {
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir = name, data.dir
	cfg.InitialCluster, cfg.InitialClusterToken, cfg.ClusterState = data.initialCluster, data.token, data.clusterState
	cfg.ListenPeerUrls = []url.URL{*etcdURL(address, constants.EtcdPeerPort)}
	cfg.ListenClientUrls = []url.URL{*etcdURL(address, constants.EtcdClientPort)}
	cfg.ListenClientHttpUrls = []url.URL{*etcdURL(address, etcdHTTPPort)}
	cfg.AdvertisePeerUrls, cfg.AdvertiseClientUrls = cfg.ListenPeerUrls, cfg.ListenClientUrls
	cfg.PeerTLSInfo, cfg.ClientTLSInfo = secrets, secrets
	cfg.EnableGRPCGateway = false
	cfg.UnsafeNoFsync = true
	// A busy machine must not look like a dead leader.
	cfg.TickMs, cfg.ElectionMs = 100, 2000
	cfg.WarningApplyDuration, cfg.WarningUnaryRequestDuration = 2*time.Second, 2*time.Second
	// The raft log is kept in memory up to the last snapshot.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 2000, 1000

	// What would end a real etcd process must not end the lab.
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(
		zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(m.log), zap.WarnLevel),
		zap.WithFatalHook(zapcore.WriteThenGoexit), zap.WithPanicHook(zapcore.WriteThenGoexit)))
	survive := func(err *error) {
		if cause := recover(); cause != nil {
			*err = fmt.Errorf("etcd has crashed: %v", cause)
		}
	}
	cfg.GRPCAdditionalServerOptions = []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
			defer survive(&err)
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
			defer survive(&err)
			return next(srv, stream)
		}),
	}
	cfg.ServiceRegister = func(server *grpc.Server) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.clients = append(m.clients, server)
	}
	return cfg
}

// stop is a power cut: it hands over no leadership and waits for no client.
func (m *member) stop() {
	m.mu.Lock()
	for _, server := range m.clients {
		server.Stop()
	}
	m.mu.Unlock()
	m.Server.HardStop()
	m.Close()
	_ = m.log.Close()
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// isUp reports whether the member has joined and serves. A nil member does not.
func (m *member) isUp() bool {
	return m != nil && isClosed(m.Server.ReadyNotify()) && !isClosed(m.Server.StoppingNotify())
}

func (m *member) isVoter() bool {
	if !m.isUp() {
		return false
	}
	self := m.Server.Cluster().Member(m.Server.MemberID())
	return self != nil && !self.IsLearner
}

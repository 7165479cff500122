package talos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// etcdData is a data directory that is not empty.
type etcdData struct {
	dir                                 string
	initialCluster, token, clusterState string
	// restore is set until the directory has been filled from a snapshot.
	restore *snapshot.RestoreConfig
	// inUse is held while a member runs from the directory.
	inUse   sync.Mutex
	dropped chan struct{}

	// The world's lock guards these.
	id types.ID
	// removed means that the cluster no longer has this member.
	removed bool
}

// etcdService is the state of etcd during one boot.
type etcdService struct {
	alarm  kube.Alarm
	member *member
	// finished means that it does not try to join again before the next boot.
	finished bool
	// failure is why it exits at each start.
	failure error
}

// A quorum counts the voters of one etcd cluster.
type quorum struct{ voters, live int }

func (q quorum) holds() bool { return q.live > q.voters/2 }

// quorum is zero unless the node is a voter. It counts machines and asks no leader, so a slow lab does not change it.
// It needs the lock, as do newEtcdData and dropEtcd.
func (n *node) quorum() quorum {
	own := n.etcd.member
	if !own.isVoter() || n.m.cluster == nil {
		return quorum{}
	}
	newest, live := own.Server, map[types.ID]bool{}
	for _, m := range n.m.cluster.controlPlanes {
		if !m.live() || !m.node.etcd.member.isUp() {
			continue
		}
		if peer := m.node.etcd.member.Server; peer.Cluster().ID() == own.Server.Cluster().ID() {
			if live[peer.MemberID()] = true; peer.AppliedIndex() > newest.AppliedIndex() {
				newest = peer
			}
		}
	}
	if newest.Cluster().Member(own.Server.MemberID()) == nil {
		return quorum{}
	}
	var q quorum
	for _, member := range newest.Cluster().Members() {
		if !member.IsLearner {
			if q.voters++; live[member.ID] {
				q.live++
			}
		}
	}
	return q
}

func (m *machine) newEtcdData(clusterState, initialCluster string) *etcdData {
	token := uuid.NewString()
	m.etcd = &etcdData{
		dir: filepath.Join(m.dir, "etcd-"+token[:8]), token: token, clusterState: clusterState, initialCluster: initialCluster,
		dropped: make(chan struct{}),
	}
	return m.etcd
}

// dropEtcd stops the member, if it runs, and erases its data.
func (m *machine) dropEtcd() {
	data := m.etcd
	if data == nil {
		return
	}
	m.etcd, m.parked = nil, false
	close(data.dropped)
	m.w.spawn(func() {
		data.inUse.Lock()
		defer data.inUse.Unlock()
		if err := os.RemoveAll(data.dir); err != nil {
			m.logf("%v", err)
		}
	})
}

func (m *machine) snapshotPath() string { return filepath.Join(m.dir, "etcd.snapshot") }

// runEtcd has the config of the boot, since etcd reads its settings only when it starts.
func (n *node) runEtcd(cfg config.Provider) {
	if err := checkEtcdFlags(cfg); err != nil {
		n.w.locked(func() { n.etcd.failure = err })
		return
	}
	var lastError string
	for n.m.pause.Wait(n.ctx) {
		var data *etcdData
		var serve, join bool
		n.w.locked(func() {
			data = n.m.etcd
			serve = data != nil && !data.removed
			join = data == nil && !n.etcd.finished && n.canJoin()
		})
		var err error
		if serve {
			err = n.serveEtcd(data)
		} else if join {
			err = n.joinEtcd()
		}
		if err != nil && n.ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			n.m.logf("etcd: %v", err)
		}
		n.etcd.alarm.Sleep(n.ctx, pollInterval)
	}
}

func checkEtcdFlags(cfg config.Provider) error {
	flags := flag.NewFlagSet("etcd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	embed.NewConfig().AddFlags(flags)
	var args []string
	for name, values := range cfg.Cluster().Etcd().ExtraArgs() {
		for _, value := range values {
			args = append(args, "--"+name+"="+value)
		}
	}
	return flags.Parse(args)
}

// canJoin needs the lock.
func (n *node) canJoin() bool {
	if n.m.node != n {
		return false
	}
	for _, m := range n.m.cluster.controlPlanes {
		if m.live() && m.node.quorum().holds() {
			return true
		}
	}
	return false
}

// joinEtcd adds this node as a learner. etcd admits one at a time.
func (n *node) joinEtcd() error {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(n.ctx), 10*time.Second)
	defer cancel()
	client, err := n.etcdClient(ctx, anyMember)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	network, _ := n.current()
	list, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	for _, member := range list.Members {
		if member.Name == network.hostname {
			if _, err := client.MemberRemove(ctx, member.ID); err != nil {
				return fmt.Errorf("error removing self from the member list: %w", err)
			}
		}
	}
	added, err := client.MemberAddAsLearner(ctx, []string{etcdURL(network.address, constants.EtcdPeerPort).String()})
	if err != nil {
		return fmt.Errorf("error adding member: %w", err)
	}
	var peers []string
	for _, member := range added.Members {
		if member.ID == added.Member.ID {
			member.Name = network.hostname
		}
		peers = append(peers, member.Name+"="+member.PeerURLs[0])
	}
	n.w.locked(func() {
		if n.m.node == n && n.m.etcd == nil {
			n.m.newEtcdData(embed.ClusterStateFlagExisting, strings.Join(peers, ",")).id = types.ID(added.Member.ID)
		}
	})
	n.etcd.alarm.Ring()
	return nil
}

// serveEtcd runs the member until the machine stops or hangs, or the member is no longer wanted.
func (n *node) serveEtcd(data *etcdData) error {
	data.inUse.Lock()
	defer data.inUse.Unlock()
	paused, hung := n.m.pause.State()
	if paused || isClosed(data.dropped) {
		return nil
	}
	if data.restore != nil {
		if err := restore(*data.restore); err != nil {
			n.w.locked(func() { n.etcd.finished = true; n.m.dropEtcd() })
			return fmt.Errorf("error recovering from the snapshot: %w", err)
		}
		data.restore = nil
	}
	network, cfg := n.current()
	member, err := startMember(n.m.dir, network.hostname, network.address, cfg.Cluster().Etcd().CA(), data)
	if err != nil {
		return err
	}
	defer member.stop()
	n.w.locked(func() { n.etcd.member, data.id = member, member.Server.MemberID() })
	defer n.w.locked(func() { n.etcd.member = nil; n.m.cluster.wake() })

	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	go n.promote(ctx, member)
	select {
	case <-ctx.Done():
	case <-hung:
	case <-data.dropped:
	case <-member.Server.StoppingNotify():
		// A member stops by itself when it learns of its removal.
		n.w.locked(func() { data.removed = true })
		return errors.New("the member has been permanently removed from the cluster")
	}
	return nil
}

func restore(cfg snapshot.RestoreConfig) error {
	manager := snapshot.NewV3(zap.NewNop())
	if _, err := manager.Status(cfg.SnapshotPath); err != nil {
		return err
	}
	if err := manager.Restore(cfg); err != nil {
		return err
	}
	return os.Remove(cfg.SnapshotPath)
}

// promote makes a learner a voter once it has caught up, which etcd decides.
func (n *node) promote(ctx context.Context, member *member) {
	try := func() error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		client, err := n.etcdClient(ctx, anyMember)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		_, err = client.MemberPromote(ctx, uint64(member.Server.MemberID()))
		return err
	}
	for kube.Sleep(ctx, pollInterval) && !member.isVoter() {
		if member.isUp() {
			if err := try(); err != nil && ctx.Err() == nil {
				n.m.logf("etcd: not promoted yet: %v", err)
			}
		}
	}
}

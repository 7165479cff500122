package talos

import (
	"context"
	"io"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	// leaveTimeout covers the five minutes for which Talos retries while etcd is unhealthy.
	leaveTimeout    = 6 * time.Minute
	transferTimeout = 30 * time.Minute
)

func runsEtcd(ctx context.Context, c *client.Client) (bool, error) {
	services, err := safe.StateListAll[*v1alpha1.Service](ctx, c.COSI)
	etcd, found := services.Find(func(s *v1alpha1.Service) bool { return s.Metadata().ID() == "etcd" })
	return found && etcd.TypedSpec().Running, err
}

// RunsEtcd reports whether the node's etcd has started, with or without quorum.
func (n Node) RunsEtcd(ctx context.Context) (bool, error) { return read(ctx, n, runsEtcd) }

// etcdView is what one control plane says of its own member and of the others.
type etcdView struct {
	id      uint64
	healthy bool
	members []*machine.EtcdMember
}

func (n Node) etcdView(ctx context.Context) (view etcdView) {
	// A failure leaves the member unhealthy, which is the answer.
	_ = n.call(ctx, readTimeout, func(ctx context.Context, c *client.Client) error {
		// Without an etcd the calls below would wait out their deadline.
		if running, err := runsEtcd(ctx, c); !running {
			return err
		}
		own, err := c.EtcdStatus(ctx)
		if err != nil || len(own.GetMessages()) == 0 {
			return err
		}
		member := own.GetMessages()[0].GetMemberStatus()
		if member.GetLeader() == 0 || member.GetIsLearner() {
			return nil
		}
		list, err := c.EtcdMemberList(ctx, &machine.EtcdMemberListRequest{QueryLocal: true})
		if err != nil || len(list.GetMessages()) == 0 {
			return err
		}
		view = etcdView{member.GetMemberId(), len(member.GetErrors()) == 0, list.GetMessages()[0].GetMembers()}
		return nil
	})
	return view
}

// Etcd asks each of the control planes. A member counts as healthy only by its own word.
func (c *Client) Etcd(ctx context.Context, controlPlanes []cluster.Machine) cluster.Etcd {
	views := make([]etcdView, len(controlPlanes))
	var group sync.WaitGroup
	for i, m := range controlPlanes {
		if m.Power == cluster.Running {
			group.Go(func() { views[i] = c.Node(m).etcdView(ctx) })
		}
	}
	group.Wait()

	// Views differ for a moment after a change. Taking every member that any of them lists errs towards caution.
	var etcd cluster.Etcd
	for _, view := range views {
		for _, listed := range view.members {
			etcd.Known = true
			if slices.ContainsFunc(etcd.Members, func(m cluster.Member) bool { return m.ID == listed.GetId() }) {
				continue
			}
			etcd.Members = append(etcd.Members, cluster.Member{
				ID: listed.GetId(), Name: memberName(listed, controlPlanes), Learner: listed.GetIsLearner(),
				Healthy: slices.ContainsFunc(views, func(v etcdView) bool { return v.id == listed.GetId() && v.healthy }),
			})
		}
	}
	return etcd
}

// memberName knows a member that never started by its address.
func memberName(member *machine.EtcdMember, controlPlanes []cluster.Machine) string {
	if member.GetHostname() != "" {
		return member.GetHostname()
	}
	for _, peer := range member.GetPeerUrls() {
		for _, m := range controlPlanes {
			if u, err := url.Parse(peer); err == nil && u.Hostname() == m.Address.String() {
				return m.Name
			}
		}
	}
	return ""
}

// Bootstrap starts a new etcd on the node, from an uploaded snapshot if restore is set. An etcd that is there already is no error.
func (n Node) Bootstrap(ctx context.Context, restore bool) error {
	err := n.call(ctx, writeTimeout, func(ctx context.Context, c *client.Client) error {
		return c.Bootstrap(ctx, &machine.BootstrapRequest{RecoverEtcd: restore})
	})
	if status.Code(err) == codes.AlreadyExists {
		return nil
	}
	return err
}

// LeaveEtcd hands over the leadership and takes the node's own member out. Talos checks no quorum for this.
func (n Node) LeaveEtcd(ctx context.Context) error {
	return n.call(ctx, leaveTimeout, func(ctx context.Context, c *client.Client) error {
		if _, err := c.EtcdForfeitLeadership(ctx, &machine.EtcdForfeitLeadershipRequest{}); err != nil {
			return err
		}
		return c.EtcdLeaveCluster(ctx, &machine.EtcdLeaveClusterRequest{})
	})
}

// RemoveMember takes another, dead member out of etcd.
func (n Node) RemoveMember(ctx context.Context, id uint64) error {
	err := n.call(ctx, writeTimeout, func(ctx context.Context, c *client.Client) error {
		return c.EtcdRemoveMemberByID(ctx, &machine.EtcdRemoveMemberByIDRequest{MemberId: id})
	})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// Snapshot writes a snapshot of etcd, in clear, to w.
func (n Node) Snapshot(ctx context.Context, w io.Writer) error {
	return n.call(ctx, transferTimeout, func(ctx context.Context, c *client.Client) error {
		snapshot, err := c.EtcdSnapshot(ctx, &machine.EtcdSnapshotRequest{})
		if err != nil {
			return err
		}
		defer snapshot.Close()
		_, err = io.Copy(w, snapshot)
		return err
	})
}

// UploadSnapshot gives the node the snapshot for a restoring Bootstrap.
func (n Node) UploadSnapshot(ctx context.Context, snapshot io.Reader) error {
	return n.call(ctx, transferTimeout, func(ctx context.Context, c *client.Client) error {
		_, err := c.EtcdRecover(ctx, snapshot)
		return err
	})
}

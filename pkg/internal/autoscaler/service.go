package autoscaler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler/wire"
)

// service is a Scaler in the protocol's terms.
type service struct {
	wire.UnimplementedCloudProviderServer
	*Scaler
	// serving outlives the calls, as the runs do that they start.
	serving context.Context
}

// withPools fails before the first look: to say that there are no pools would not be true.
func (s *service) withPools(use func([]*pool) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pools == nil || s.serving.Err() != nil {
		return status.Error(codes.Unavailable, "watch has not seen the cluster yet, or is stopping")
	}
	var pools []*pool
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		if p := s.pools[name]; !p.withdrawn {
			pools = append(pools, p)
		}
	}
	return use(pools)
}

func (s *service) withPool(name string, use func(*pool) error) error {
	return s.withPools(func([]*pool) error {
		p := s.pools[name]
		if p == nil || p.withdrawn {
			return status.Errorf(codes.NotFound, "there is no pool %q that has autoscaling and is not paused", name)
		}
		return use(p)
	})
}

func (s *service) change(name string, request func(*pool) error) (*wire.Empty, error) {
	return &wire.Empty{}, s.withPool(name, func(p *pool) error {
		defer s.attend(s.serving, p)
		return request(p)
	})
}

func (p *pool) describe() *wire.Group {
	name, limits := p.group.Pool.Name, p.group.Pool.Autoscaling
	return &wire.Group{
		Id: name, Min: int32(limits.Min), Max: int32(limits.Max),
		Debug: fmt.Sprintf("pool %s of cluster %s (%d to %d)", name, p.group.Cluster.Name, limits.Min, limits.Max),
	}
}

func (s *service) Refresh(context.Context, *wire.Empty) (*wire.Empty, error) {
	return &wire.Empty{}, s.withPools(func([]*pool) error { return nil })
}

func (*service) Cleanup(context.Context, *wire.Empty) (*wire.Empty, error) { return &wire.Empty{}, nil }

func (*service) GPULabel(context.Context, *wire.Empty) (*wire.Label, error) {
	return &wire.Label{Key: gpuLabel}, nil
}

func (*service) GetAvailableGPUTypes(context.Context, *wire.Empty) (*wire.Empty, error) {
	return &wire.Empty{}, nil
}

func (s *service) NodeGroups(context.Context, *wire.Empty) (*wire.Groups, error) {
	answer := &wire.Groups{}
	return answer, s.withPools(func(pools []*pool) error {
		for _, p := range pools {
			answer.Groups = append(answer.Groups, p.describe())
		}
		return nil
	})
}

func (s *service) NodeGroupForNode(_ context.Context, q *wire.NodeQuery) (*wire.Membership, error) {
	answer := &wire.Membership{Group: &wire.Group{}}
	return answer, s.withPools(func(pools []*pool) error {
		if i := slices.IndexFunc(pools, func(p *pool) bool { return p.has(q.GetNode().GetProviderId()) }); i >= 0 {
			answer.Group = pools[i].describe()
		}
		return nil
	})
}

func (s *service) NodeGroupTargetSize(_ context.Context, q *wire.GroupQuery) (*wire.Target, error) {
	answer := &wire.Target{}
	return answer, s.withPool(q.GetId(), func(p *pool) error {
		answer.Size = int32(p.target())
		return nil
	})
}

func (s *service) NodeGroupNodes(_ context.Context, q *wire.GroupQuery) (*wire.Instances, error) {
	answer := &wire.Instances{}
	return answer, s.withPool(q.GetId(), func(p *pool) error {
		answer.Instances = p.instances()
		return nil
	})
}

func (s *service) NodeGroupTemplateNodeInfo(_ context.Context, q *wire.GroupQuery) (*wire.Template, error) {
	answer := &wire.Template{}
	return answer, s.withPool(q.GetId(), func(p *pool) (err error) {
		if p.group.Size.Cores == 0 {
			// Any other error would stop the autoscaler's loop for all pools.
			return status.Errorf(codes.Unimplemented, "the size of pool %s's machines is not known", q.GetId())
		}
		answer.NodeBytes, err = templateNode(p.group).Marshal()
		answer.NodeInfo = answer.NodeBytes
		return err
	})
}

func (s *service) NodeGroupIncreaseSize(_ context.Context, r *wire.Resize) (*wire.Empty, error) {
	return s.change(r.GetId(), func(p *pool) error { return p.increase(int(r.GetDelta())) })
}

func (s *service) NodeGroupDecreaseTargetSize(_ context.Context, r *wire.Resize) (*wire.Empty, error) {
	return s.change(r.GetId(), func(p *pool) error { return p.decrease(int(r.GetDelta())) })
}

func (s *service) NodeGroupDeleteNodes(_ context.Context, d *wire.Deletion) (*wire.Empty, error) {
	return s.change(d.GetId(), func(p *pool) error { return p.remove(d.GetNodes()) })
}

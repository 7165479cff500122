package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

const (
	// balancerTimeout allows for the servers that Octavia boots.
	balancerTimeout = 15 * time.Minute
	// idleTimeout outlasts a quiet watch or kubectl exec, which Octavia would cut after 50 seconds.
	idleTimeout = time.Hour
)

var errBalancerFailed = errors.New("the API's load balancer is in ERROR")

// A balancer is ours, with the parts that serve the API. A missing part has no ID.
type balancer struct {
	loadbalancers.LoadBalancer
	listener listeners.Listener
	pool     pools.Pool
	members  []pools.Member
}

func (b balancer) failed() bool  { return b.ProvisioningStatus == "ERROR" }
func (b balancer) pending() bool { return strings.HasPrefix(b.ProvisioningStatus, "PENDING_") }

// proxies is false for OVN, which keeps the client's address and has one algorithm and no list of sources.
func (b balancer) proxies() bool { return b.Provider != "ovn" }

func (n *Network) listBalancers(ctx context.Context) ([]balancer, error) {
	octavia := n.clients.Octavia
	filter := loadbalancers.ListOpts{ProjectID: n.clients.ProjectID, Description: n.mark()}
	found, err := list(ctx, "load balancers", loadbalancers.List(octavia, filter), loadbalancers.ExtractLoadBalancers)
	if err != nil {
		return nil, err
	}
	var ours []balancer
	for _, lb := range found {
		if lb.Description != n.mark() || lb.ProvisioningStatus == "DELETED" {
			continue
		}
		b := balancer{LoadBalancer: lb}
		all, err := list(ctx, "listeners", listeners.List(octavia, listeners.ListOpts{LoadbalancerID: lb.ID}), listeners.ExtractListeners)
		if err != nil {
			return nil, err
		}
		b.listener = first(where(all, func(l listeners.Listener) bool { return l.ProtocolPort == provider.APIPort && l.Protocol == "TCP" }))
		if id := b.listener.DefaultPoolID; id != "" {
			if err := pools.Get(ctx, octavia, id).ExtractIntoStructPtr(&b.pool, "pool"); err != nil {
				return nil, fmt.Errorf("read the load balancer's pool: %w", err)
			}
			if b.members, err = n.listMembers(ctx, id); err != nil {
				return nil, err
			}
		}
		ours = append(ours, b)
	}
	return ours, nil
}

func (n *Network) listMembers(ctx context.Context, poolID string) ([]pools.Member, error) {
	return list(ctx, "the load balancer's members", pools.ListMembers(n.clients.Octavia, poolID, nil), pools.ExtractMembers)
}

// settle waits until the balancer takes changes again, and returns it. Once it is gone the error is a 404.
func (n *Network) settle(ctx context.Context, id string) (b balancer, err error) {
	late := hint.With(fmt.Errorf("load balancer %s is still busy after %s", id, balancerTimeout), "apply again later, or ask the cloud's operator")
	err = cloud.Poll(ctx, balancerTimeout, late, func() (bool, error) {
		err := loadbalancers.Get(ctx, n.clients.Octavia, id).ExtractIntoStructPtr(&b.LoadBalancer, "loadbalancer")
		return !b.pending(), err
	})
	if err == nil && b.failed() {
		err = hint.With(errBalancerFailed, "have the cloud's operator fail it over, or run `openstack loadbalancer delete --cascade %s` and apply again", id)
	}
	return b, err
}

// settled makes a change between two waits: Octavia refuses it while another is pending, and fails after accepting it.
func (s *State) settled(change func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if _, err := s.n.settle(ctx, s.balancer.ID); err != nil {
			return err
		}
		if err := change(ctx); err != nil {
			return err
		}
		_, err := s.n.settle(ctx, s.balancer.ID)
		return err
	}
}

func (s *State) balancerWork() []task {
	var tasks []task
	b, octavia := &s.balancer, s.n.clients.Octavia
	name, sources := s.n.owner.Cluster+"-kubeapi", s.apiSources()
	awaited := func(ctx context.Context) error {
		ready, err := s.n.settle(ctx, b.ID)
		b.LoadBalancer = ready.LoadBalancer
		return err
	}
	if b.ID == "" {
		tasks = append(tasks, task{"create load balancer " + name, amount{"port": 1}, func(ctx context.Context) error {
			opts := loadbalancers.CreateOpts{Name: name, Description: s.n.mark(), VipSubnetID: s.subnet.ID, VipAddress: s.n.cluster.Network.KubeAPIVIP.String()}
			if err := loadbalancers.Create(ctx, octavia, opts).ExtractIntoStructPtr(&b.LoadBalancer, "loadbalancer"); err != nil {
				return err
			}
			return awaited(ctx)
		}})
	} else if b.ProvisioningStatus == "PENDING_CREATE" {
		tasks = append(tasks, task{text: "wait for load balancer " + name, do: awaited})
	}
	if b.listener.ID == "" {
		tasks = append(tasks, task{text: "create the listener of " + name, do: s.settled(func(ctx context.Context) error {
			opts := listeners.CreateOpts{Name: name, Description: s.n.mark(), LoadbalancerID: b.ID, Protocol: listeners.ProtocolTCP, ProtocolPort: provider.APIPort}
			if b.proxies() {
				idle := int(idleTimeout.Milliseconds())
				opts.AllowedCIDRs, opts.TimeoutClientData, opts.TimeoutMemberData = sources, &idle, &idle
			}
			return listeners.Create(ctx, octavia, opts).ExtractIntoStructPtr(&b.listener, "listener")
		})})
	} else if b.proxies() && !slices.Equal(sources, slices.Sorted(slices.Values(b.listener.AllowedCIDRs))) {
		tasks = append(tasks, task{text: fmt.Sprintf("let %s reach load balancer %s", listed(sources), name), do: s.settled(func(ctx context.Context) error {
			return listeners.Update(ctx, octavia, b.listener.ID, listeners.UpdateOpts{AllowedCIDRs: &sources}).Err
		})})
	}
	if b.pool.ID == "" {
		tasks = append(tasks, task{text: "create the pool of " + name, do: s.settled(func(ctx context.Context) error {
			opts := pools.CreateOpts{Name: name, Description: s.n.mark(), ListenerID: b.listener.ID, Protocol: pools.ProtocolTCP, LBMethod: pools.LBMethodRoundRobin}
			if !b.proxies() {
				opts.LBMethod = pools.LBMethodSourceIpPort
			}
			return pools.Create(ctx, octavia, opts).ExtractIntoStructPtr(&b.pool, "pool")
		})})
	}
	if b.pool.MonitorID == "" {
		tasks = append(tasks, task{text: "create the monitor of " + name, do: s.settled(func(ctx context.Context) error {
			opts := monitors.CreateOpts{Name: name, PoolID: b.pool.ID, Type: monitors.TypeTCP, Delay: 5, Timeout: 3, MaxRetries: 2, MaxRetriesDown: 2}
			return monitors.Create(ctx, octavia, opts).Err
		})})
	}
	return tasks
}

// memberWork leaves the machine one member at the address, or none if that is invalid.
// A member has no description, so its name is the mark.
func (s *State) memberWork(machine string, address netip.Addr, members []pools.Member) []task {
	var tasks []task
	mark, missing := s.n.machineMark(machine), address.IsValid()
	for _, member := range members {
		here, owner := member.Address == address.String() && member.ProtocolPort == provider.APIPort, s.n.machineOf(member.Name)
		if here && (owner == machine || owner == "") {
			missing = false
		} else if here || owner == machine {
			tasks = append(tasks, deleting(s.memberRemoval(member))...)
		}
	}
	if missing {
		tasks = append(tasks, task{text: "add " + machine + " to the load balancer", do: s.settled(func(ctx context.Context) error {
			opts := pools.CreateMemberOpts{Name: mark, Address: address.String(), ProtocolPort: provider.APIPort, SubnetID: s.subnet.ID}
			return pools.CreateMember(ctx, s.n.clients.Octavia, s.balancer.pool.ID, opts).Err
		})})
	}
	return tasks
}

func (s *State) memberRemoval(member pools.Member) task {
	return removal("load balancer member "+s.n.machineOf(member.Name), s.settled(func(ctx context.Context) error {
		return pools.DeleteMember(ctx, s.n.clients.Octavia, s.balancer.pool.ID, member.ID).Err
	}))
}

// setMember does memberWork on the members as they are now. The caller repeats it after a fault.
func (s *State) setMember(ctx context.Context, machine string, address netip.Addr) error {
	done, err := s.n.turns.Take(ctx, "members")
	if err != nil {
		return err
	}
	defer done()
	members, err := s.n.listMembers(ctx, s.balancer.pool.ID)
	if err != nil {
		return err
	}
	return run(ctx, s.memberWork(machine, address, members))
}

func (n *Network) balancerRemoval(b balancer) task {
	return removal("load balancer "+b.Name, func(ctx context.Context) error {
		if _, err := n.settle(ctx, b.ID); err != nil && !errors.Is(err, errBalancerFailed) {
			return err
		}
		if err := loadbalancers.Delete(ctx, n.clients.Octavia, b.ID, loadbalancers.DeleteOpts{Cascade: true}).Err; err != nil {
			return err
		}
		_, err := n.settle(ctx, b.ID)
		return err
	})
}

// Package network keeps what a cluster has in Neutron and Octavia: its network, router and security group, the
// address of its API, and each machine's ports and floating IP. It knows nothing of servers, so callers say
// which machines exist, of every pool, whatever credentials the pool has.
package network

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// Clients are the authenticated services of one project.
type Clients struct {
	ProjectID string
	Neutron   *gophercloud.ServiceClient
	// Octavia is nil if the catalog has none.
	Octavia *gophercloud.ServiceClient
	// Nova tells whether the server that a port names still exists.
	Nova *gophercloud.ServiceClient
}

// A Network serves one cluster. Its methods are safe to call concurrently and to repeat after a crash, and
// write nothing when there is nothing to do. Keep one for a whole run: it remembers what machines share.
type Network struct {
	cluster *api.Cluster
	owner   cluster.Owner
	clients Clients
	// turns stands in for the unique names that Neutron lacks, which would stop two callers from making the same thing.
	turns wait.Turns
	// latest spares Attach and Detach a survey. It is never changed once stored.
	latest atomic.Pointer[State]
}

// New does no I/O.
func New(c *api.Cluster, owner cluster.Owner, clients Clients) *Network {
	return &Network{cluster: c, owner: owner, clients: clients}
}

func (n *Network) balanced() bool {
	return n.hostsAPI() && n.cluster.OpenStack.API.LoadBalancer == api.LoadBalancerOctavia
}

// hostsAPI reports whether the control planes are ours. External ones have an address already.
func (n *Network) hostsAPI() bool { return !n.cluster.ControlPlane.External }

func (n *Network) publishesAPI() bool { return n.hostsAPI() && n.cluster.OpenStack.API.FloatingIP }

func (n *Network) wantsFloatingIP(m cluster.Mark) bool {
	which := n.cluster.OpenStack.NodeFloatingIPs
	return which == api.FloatingAll || which != api.FloatingNone && m.Pool == api.ControlPlanePool && n.hostsAPI()
}

// The mark is the description of all that we create, since tags would take a second call. Its format is permanent.
func (n *Network) mark() string {
	return fmt.Sprintf("%s%s identity=%s", markPrefix, n.owner.Cluster, n.owner.Identity)
}

const markPrefix = "kubectl-pools cluster="

// isMark reports whether the description is a mark of any cluster.
func isMark(description string) bool { return strings.HasPrefix(description, markPrefix) }

func (n *Network) machineMark(machine string) string { return n.mark() + " machine=" + machine }

func (n *Network) portMark(machine string, nic int) string {
	return fmt.Sprintf("%s nic=%d", n.machineMark(machine), nic)
}

// owns reports whether the description is any of the cluster's marks.
func (n *Network) owns(description string) bool {
	return strings.HasPrefix(description+" ", n.mark()+" ")
}

// machineOf returns the name in a machine's mark, or "" for any other description.
func (n *Network) machineOf(description string) string {
	rest, found := strings.CutPrefix(description, n.machineMark(""))
	if !found {
		return ""
	}
	machine, _, _ := strings.Cut(rest, " ")
	return machine
}

// inTurn does the work alone on the subject, and again after a passing fault. The work must look before it
// writes: a write whose answer was lost may have happened.
func (n *Network) inTurn(ctx context.Context, subject string, work func() error) error {
	done, err := n.turns.Take(ctx, subject)
	if err != nil {
		return err
	}
	defer done()
	return cloud.Retry(ctx, work)
}

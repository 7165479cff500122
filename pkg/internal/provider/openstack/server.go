package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/network"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

var errGone = errors.New("the server is gone")

// The statuses that we act on.
const (
	statusActive      = "ACTIVE"
	statusBuild       = "BUILD"
	statusError       = "ERROR"
	statusShutoff     = "SHUTOFF"
	statusShelved     = "SHELVED"
	statusOffloaded   = "SHELVED_OFFLOADED"
	statusSoftDeleted = "SOFT_DELETED"
	statusDeleted     = "DELETED"
)

// A server is Nova's account of one. Gophercloud's lacks delete_on_termination and the flavor's fields.
type server struct {
	ID         string             `json:"id"`
	Name       string             `json:"name"`
	Status     string             `json:"status"`
	Task       string             `json:"OS-EXT-STS:task_state"`
	PowerState servers.PowerState `json:"OS-EXT-STS:power_state"`
	LaunchedAt string             `json:"OS-SRV-USG:launched_at"`
	Zone       string             `json:"OS-EXT-AZ:availability_zone"`
	Locked     bool               `json:"locked"`
	Metadata   metadata           `json:"metadata"`
	Fault      struct {
		Message string `json:"message"`
	} `json:"fault"`
	Flavor struct {
		Name  string `json:"original_name"`
		VCPUs int    `json:"vcpus"`
		RAM   int    `json:"ram"`
		Disk  int    `json:"disk"`
	} `json:"flavor"`
	// Image is an empty string for a server on a volume.
	Image   any              `json:"image"`
	Volumes []attachedVolume `json:"os-extended-volumes:volumes_attached"`
}

type attachedVolume struct {
	ID                  string `json:"id"`
	DeleteOnTermination bool   `json:"delete_on_termination"`
}

func (s *server) mark() cluster.Mark {
	mark, _ := s.Metadata.Mark()
	return mark
}

func (s *server) isUnfinished() bool { return s.Metadata[tagset.Unfinished] != "" }

// isStillborn reports whether the server failed before it ever ran. One that did run may be a member of etcd,
// even if the run that made it was killed before it could say so.
func (s *server) isStillborn() bool {
	return s.Status == statusError && s.isUnfinished() && s.LaunchedAt == ""
}

func (s *server) hasFlavor(nameOrID string) bool {
	return nameOrID == s.Flavor.Name || nameOrID == s.Metadata[keyFlavorID] && s.Flavor.Name == s.Metadata[keyFlavorName]
}

func (s *server) fault() string {
	return cmp.Or(cloud.Scrub(s.Fault.Message), "Nova gives no reason")
}

func (s *server) power() (power cluster.Power, problem string) {
	switch s.Status {
	case statusActive, statusBuild, "REBOOT", "HARD_REBOOT", "MIGRATING", "PASSWORD":
		return cluster.Running, ""
	case statusShutoff, statusShelved, statusOffloaded:
		if s.Task == "" || s.Task == "deleting" {
			return cluster.Stopped, ""
		}
		return cluster.Running, "" // it may be on its way up
	case statusError:
		// ERROR is about the last operation, such as a migration, and says nothing of the guest.
		switch s.PowerState {
		case servers.RUNNING:
			return cluster.Running, ""
		case servers.SHUTDOWN:
			return cluster.Stopped, ""
		}
		return cluster.PowerUnknown, fmt.Sprintf("its server %s is in ERROR (%s), and needs a hard reboot or to be deleted in OpenStack", s.ID, s.fault())
	}
	return cluster.PowerUnknown, fmt.Sprintf("its server %s has the status %s", s.ID, s.Status)
}

func (p *Provider) machine(s *server, volumes []*volume, at network.Attachment) cluster.Machine {
	mark := s.mark()
	m := cluster.Machine{
		Ref:  cluster.Ref{Name: mark.Name(), UUID: s.ID, ProviderID: "openstack:///" + s.ID},
		Mark: mark, Host: s.Zone, Zone: s.Zone, Address: at.Fixed, Public: at.Floating, Unfinished: s.isUnfinished(),
		Size:      cluster.Size{Flavor: s.Flavor.Name, Cores: s.Flavor.VCPUs, Memory: api.GiB(s.Flavor.RAM / 1024), Disk: api.GiB(s.Flavor.Disk)},
		DataDisks: s.dataDisks(volumes), KeysAtProvider: s.Metadata[tagset.Throwaway] == "",
	}
	m.Power, m.Problem = s.power()
	// A plan from the snapshot can only compare spellings.
	if pool := p.cluster.Pool(mark.Pool); pool != nil && s.hasFlavor(pool.For(m.Name).Flavor) {
		m.Size.Flavor = pool.For(m.Name).Flavor
	}
	if boot := s.volumesAmong(volumes)[roleBoot]; boot != nil {
		m.Size.Disk = api.GiB(boot.Size)
	}
	return m
}

func (c *services) server(ctx context.Context, id string) (*server, error) {
	var s server
	if err := servers.Get(ctx, c.nova, id).ExtractInto(&s); cloud.IsNotFound(err) || s.Status == statusDeleted {
		return nil, errGone
	} else if err != nil {
		return nil, fmt.Errorf("read server %s: %w", id, err)
	}
	return &s, nil
}

// ownServer reads a server anew and checks its mark.
func (p *Provider) ownServer(ctx context.Context, c *services, id string) (*server, error) {
	if id == "" {
		return nil, errors.New("the server's id is not known")
	}
	s, err := c.server(ctx, id)
	if err == nil && !s.Metadata.IsOf(p.owner) {
		return nil, hint.With(fmt.Errorf("server %s was left alone: %w", id, provider.ErrNotOwned), "if that is a mistake, put back its metadata that begin with %s", tagset.Prefix)
	}
	return s, err
}

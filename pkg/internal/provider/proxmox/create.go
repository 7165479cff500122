package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/uuid"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func (p *Provider) createParams(m cluster.Resolved, s stamp) params {
	return params{
		"vmid":        s.id,
		"name":        m.Name,
		"tags":        s.tags(),
		"description": s.description(),
		"smbios1":     "uuid=" + s.uuid,
		"ostype":      "l26",
		"machine":     "q35",
		// Talos halts on the API's default CPU. This one, unlike "host", migrates between any two hosts.
		"cpu":     "x86-64-v2-AES",
		"cores":   m.Pool.Cores,
		"memory":  memoryOption(m.Pool),
		"balloon": 0,
		"agent":   "1",
		"onboot":  1,
		"serial0": "socket",
		"scsihw":  "virtio-scsi-pci",
		"boot":    "order=" + bootDisk,
		bootDisk:  fmt.Sprintf("%s:0,import-from=%s,discard=on", p.disksOf(m.Pool)[0].storage, p.imageVolume(m.Image)),
		seedDrive: seedVolume(p.settings.CIDataStorage, s) + ",media=cdrom",
	}
}

// create makes the VM, switched off and with its seed in the drive.
func (p *Provider) create(ctx context.Context, m cluster.Resolved, machineConfig []byte) (cluster.Ref, error) {
	if m.Host == "" || len(machineConfig) == 0 {
		return cluster.Ref{}, errors.New("a new machine needs a host and a machine config")
	}
	c := creation{Provider: p, machine: m, stamp: stamp{Mark: m.Mark, uuid: uuid.NewString()}}
	p.seeding.RLock()
	defer p.seeding.RUnlock()

	s := seed{host: m.Host, volume: seedVolume(p.settings.CIDataStorage, c.stamp), uuid: c.stamp.uuid}
	if err := retryOperation(ctx, func() error { return p.uploadSeed(ctx, s, m.Name, machineConfig) }); err != nil {
		return cluster.Ref{}, err
	}
	release, err := p.acquireStorages(ctx, m)
	if err != nil {
		return cluster.Ref{}, err
	}
	defer release()
	defer p.creating.Delete(c.stamp.uuid)
	if err := retryOperation(ctx, func() error { return c.attempt(ctx) }); err != nil {
		_ = p.deleteSeed(ctx, s) // failing that, it is a leftover for Prune
		return cluster.Ref{}, err
	}
	return c.stamp.ref(), nil
}

// A creation is the attempts to create one VM.
type creation struct {
	*Provider
	machine cluster.Resolved
	stamp   stamp
	// inDoubt means that a request for the stamp's id may have taken effect, or still may. Attempts keep
	// to that id until someone else has it, so that no two of them can both succeed.
	inDoubt bool
}

func (c *creation) attempt(ctx context.Context) error {
	if c.inDoubt {
		l, err := c.list(ctx)
		if err != nil {
			return err
		}
		if l, err = c.settle(ctx, l, func(id int64) bool { return id == c.stamp.id }); err != nil {
			return err
		}
		if _, made := l.withUUID(c.stamp.uuid); made {
			return nil
		}
		_, taken := l.withID(c.stamp.id)
		c.inDoubt = !taken
	}
	task, err := c.claim(ctx)
	if err != nil {
		c.inDoubt = c.inDoubt || isPassing(err)
		return err
	}
	return c.api.await(ctx, task)
}

// claim sends the creating call. Asking for a free id reserves nothing, so our own creates take turns.
func (c *creation) claim(ctx context.Context) (upid, error) {
	release, err := c.turns.Take(ctx, "next id")
	if err != nil {
		return "", err
	}
	defer release()
	if !c.inDoubt {
		var id scalar
		if err := c.api.get(ctx, "/cluster/nextid", &id); err != nil {
			return "", err
		}
		c.stamp.id = id.int()
	}
	c.creating.Store(c.stamp.uuid, c.stamp.id)
	return c.api.write(ctx, http.MethodPost, hostPath(c.machine.Host)+"/qemu", c.withNICs(c.machine, c.withHardware(c.createParams(c.machine, c.stamp), c.machine)))
}

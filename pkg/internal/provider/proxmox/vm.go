package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

var (
	errGone    = errors.New("its VM is gone")
	errChanged = hint.With(errors.New("the VMs keep changing while they are read"), "run the same command again")
)

// A config is a VM's options. Those at their default are absent.
type config map[string]string

func (c config) cores() int {
	return int(max(1, scalar(c["cores"]).int()) * max(1, scalar(c["sockets"]).int()))
}

func (c config) memory() int64 {
	return cmp.Or(scalar(parseProperties(c["memory"], "current")["current"]).int(), 512) * mib
}

func (c config) disk() (storage string, size int64) {
	disk := parseProperties(c[bootDisk], "file")
	return storageOf(disk["file"]), parseSize(disk["size"])
}

func (c config) uuid() string { return strings.ToLower(parseProperties(c["smbios1"], "")["uuid"]) }

// A vm is a VM as its host reported it a moment ago.
type vm struct {
	stamp
	host string
	// current is what the VM runs with, and next what it will start with.
	current, next config
	power         cluster.Power
	// ha means that the HA manager starts and stops it. A survey does not read it.
	ha bool
	// resourcePool is the one that the listing showed it in.
	resourcePool string
	// untagged means that its tags are as yet only in its notes.
	untagged bool
	// firewall is read by a survey only, and only if it concerns us.
	firewall *firewall
}

func vmPath(host string, id int64) string {
	return hostPath(host) + "/qemu/" + strconv.FormatInt(id, 10)
}

func (v *vm) path() string { return vmPath(v.host, v.id) }

// seed returns the volume id of the seed in the VM's drive, or "".
func (v *vm) seed() string {
	volume := parseProperties(v.current[seedDrive], "file")["file"]
	if uuid, ok := seedUUID(volume, v.Identity); ok && uuid == v.uuid {
		return volume
	}
	return ""
}

func (v *vm) machine() cluster.Machine {
	return cluster.Machine{
		Ref: v.ref(), Mark: v.Mark, Host: v.host, Zone: v.host, Power: v.power, Address: v.Address, Unfinished: v.seed() != "",
		Size:      cluster.Size{Cores: v.current.cores(), Memory: api.GiB(v.current.memory() / gib), Disk: v.diskInUse()},
		DataDisks: v.dataDisks(),
	}
}

// read returns the VM with that id, and whether it is ours by both mark and UUID.
func (p *Provider) read(ctx context.Context, host string, id int64) (v *vm, ours bool, err error) {
	var state struct {
		Status string
		HA     struct{ Managed scalar }
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) { v, err = p.readConfig(ctx, host, id); return err })
	reads.Go(func() error { return p.api.get(ctx, vmPath(host, id)+"/status/current", &state) })
	if err := reads.Wait(); err != nil {
		return nil, false, err
	}
	v.power, v.ha = powers[state.Status], state.HA.Managed.bool()
	if v.power == cluster.PowerUnknown {
		return nil, false, fmt.Errorf("read VM %d on %s: Proxmox reports the unknown status %q", id, host, state.Status)
	}
	return v, v.recognize(p.owner), nil
}

var powers = map[string]cluster.Power{"running": cluster.Running, "stopped": cluster.Stopped}

// readListed takes the power from the host's list, which spares its few workers a call for each VM.
func (p *Provider) readListed(ctx context.Context, guest resource, h *host) (v *vm, ours bool, err error) {
	if power := h.powers[guest.id()]; power == cluster.PowerUnknown {
		v, ours, err = p.read(ctx, guest.Node, guest.id())
	} else if v, err = p.readConfig(ctx, guest.Node, guest.id()); err == nil {
		v.power = power
		ours = v.recognize(p.owner)
	}
	if err == nil {
		v.resourcePool = string(guest.Pool)
	}
	return v, ours, err
}

func (p *Provider) readConfig(ctx context.Context, host string, id int64) (*vm, error) {
	var options []struct {
		Key                    string
		Value, Pending, Delete scalar
	}
	// The plain config would show pending values as though they were in effect.
	err := p.api.get(ctx, vmPath(host, id)+"/pending", &options)
	v := &vm{stamp: stamp{id: id}, host: host, current: config{}, next: config{}}
	for _, option := range options {
		v.current[option.Key] = string(option.Value)
		if option.Delete.int() == 0 {
			v.next[option.Key] = string(cmp.Or(option.Pending, option.Value))
		}
	}
	return v, err
}

// recognize gives the VM its stamp, if it is the owner's.
func (v *vm) recognize(owner cluster.Owner) bool {
	tags, untagged := v.current["tags"], len(markFields(v.current["tags"])) == 0
	if untagged {
		tags = append(v.allTags(), parseTags(tagsInNotes(v.current["description"]))...).String()
	}
	s, marked := parseStamp(tags, v.id)
	if !marked || s.Identity != owner.Identity || s.uuid != v.current.uuid() || scalar(v.current["template"]).bool() {
		return false
	}
	// Only a VM that has yet to boot counts by its notes. From any other, someone has taken the tags.
	if uuid, seeded := seedUUID(parseProperties(v.current[seedDrive], "file")["file"], s.Identity); untagged && (!seeded || uuid != s.uuid || v.power == cluster.Running) {
		return false
	}
	v.stamp, v.current["tags"], v.untagged = s, tags, untagged
	return true
}

// refresh reads the VM again after a change, so that the next one is made to a VM just seen to be ours.
func (p *Provider) refresh(ctx context.Context, v *vm) error {
	fresh, ours, err := p.read(ctx, v.host, v.id)
	if err != nil {
		return err
	}
	if !ours || fresh.uuid != v.uuid {
		return errChanged
	}
	fresh.resourcePool = v.resourcePool
	*v = *fresh
	return nil
}

// locate finds a machine on whichever host it is. It returns errGone if it is confirmed to be nowhere.
func (p *Provider) locate(ctx context.Context, ref cluster.Ref) (*vm, error) {
	l, err := p.list(ctx)
	if err != nil {
		return nil, err
	}
	guest, listed := l.withUUID(ref.UUID)
	if !listed {
		id := scalar(ref.ProviderID).int()
		if id == 0 {
			return nil, errGone
		}
		guest, listed = l.withID(id)
		if !listed {
			return nil, cmp.Or(p.confirmUnlisted(ctx, ref.Name, id), errGone)
		}
		if guest.Type != "qemu" || guest.marked && guest.mark.uuid != ref.UUID {
			return nil, errGone
		}
	}
	if !l.online(guest.Node) {
		return nil, hint.With(fmt.Errorf("host %s of VM %d is offline", guest.Node, guest.id()), "bring the host back, then run the same command")
	}
	// A stray destroy above all must end first: a second one could hit the next VM to get the id.
	err = p.api.awaitStrays(ctx, guest.Node, string(guest.VMID), "qmdestroy", "qmstart", "qmstop", "qmshutdown", "resize", "qmigrate")
	if err != nil {
		return nil, err
	}
	v, ours, err := p.read(ctx, guest.Node, guest.id())
	switch {
	case err != nil:
		return nil, err
	case v.current.uuid() != ref.UUID:
		return nil, errGone
	case !ours:
		return nil, hint.With(fmt.Errorf("VM %d on %s was left alone: %w", v.id, v.host, provider.ErrNotOwned), "if that is a mistake, put back the tags that its notes list")
	}
	v.resourcePool = string(guest.Pool)
	return v, nil
}

// A step makes one change if the VM needs it.
type step func(context.Context, *vm) error

// change takes a machine through the steps, and through all of them again after a fault.
func (p *Provider) change(ctx context.Context, ref cluster.Ref, steps ...step) error {
	return retryOperation(ctx, func() error {
		v, err := p.locate(ctx, ref)
		if err != nil {
			return err
		}
		ctx := p.actingFor(ctx, v.Pool)
		for _, step := range steps {
			if err := step(ctx, v); err != nil {
				return err
			}
		}
		return nil
	})
}

// edit makes a call that Proxmox only accepts while the VM's config is still the one that we checked.
func (p *Provider) edit(ctx context.Context, v *vm, call string, body params) error {
	if digest := v.current["digest"]; digest != "" {
		body["digest"] = digest
	}
	if err := p.api.run(ctx, http.MethodPut, v.path()+call, body); err != nil {
		return err
	}
	return p.refresh(ctx, v)
}

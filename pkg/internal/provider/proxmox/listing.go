package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

// A resource is a row of cluster/resources. Type, VMID, Node, Tags and Lock are current. A guest's other
// fields are statistics, which lag and may be those of the last guest with its id.
type resource struct {
	Type, Node, Lock, Status     string
	VMID, Tags, Name, Pool       scalar
	Template                     scalar
	MaxCPU, MaxMem, Mem, MemHost scalar

	// mark is that in a VM's tags, if it is marked.
	mark   stamp
	marked bool
}

func (r resource) id() int64 { return r.VMID.int() }

// A listing is every host and guest of the Proxmox cluster.
type listing struct {
	hosts  map[string]resource
	guests []resource
}

// online is false only when the cluster says so. "unknown" just means that the host's statistics are late.
func (l *listing) online(host string) bool { return l.hosts[host].Status != "offline" }

func (l *listing) withID(id int64) (resource, bool) {
	return l.find(func(r resource) bool { return r.id() == id })
}

func (l *listing) withUUID(uuid string) (resource, bool) {
	return l.find(func(r resource) bool { return r.marked && r.mark.uuid == uuid })
}

func (l *listing) find(match func(resource) bool) (resource, bool) {
	if i := slices.IndexFunc(l.guests, match); i >= 0 {
		return l.guests[i], true
	}
	return resource{}, false
}

var errBlind = errors.New("it would not see them all")

// list returns a listing that was begun after the call. Callers share it, or a wave's work would grow with its square.
func (p *Provider) list(ctx context.Context) (*listing, error) {
	shared, _ := p.listings.LoadOrStore(accountOf(ctx), wait.NewShared(0, p.readListing))
	return shared.(*wait.Shared[*listing]).Poll(ctx)
}

// readListing also checks the token's rights each time, because Proxmox silently leaves out what it may not see.
func (p *Provider) readListing(ctx context.Context) (*listing, error) {
	var (
		rights map[string]map[string]scalar
		rows   []resource
	)
	reads, reading := errgroup.WithContext(ctx)
	reads.Go(func() error {
		return p.api.get(reading, "/access/permissions?path="+url.QueryEscape(p.vmsPath()), &rights)
	})
	reads.Go(func() error { return p.api.get(reading, "/cluster/resources", &rows) })
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	if lacking := (&account{held: rights}).lacks(p.vmsPath(), p.sightPrivileges()); len(lacking) > 0 {
		return nil, hint.With(fmt.Errorf("list the Proxmox VMs: the API token lacks %s on %s and below, so %w", listOf(lacking), p.vmsPath(), errBlind),
			"grant that to the token and to its user (`pveum acl modify`); a new token has no privileges of its own")
	}
	l := &listing{hosts: map[string]resource{}}
	for _, row := range rows {
		switch row.Type {
		case "node":
			l.hosts[row.Node] = row
		case "qemu", "lxc":
			if row.Type == "qemu" {
				row.mark, row.marked = parseStamp(string(row.Tags), row.id())
			}
			if f := markFields(string(row.Tags)); f["identity"] == p.owner.Identity && f["mark"] != "" && f["mark"] != markFormat {
				return nil, hint.With(fmt.Errorf("VM %d has a mark of format %s, which a newer release wrote", row.id(), f["mark"]), "upgrade kubectl pools")
			}
			l.guests = append(l.guests, row)
		}
	}
	if len(l.hosts) == 0 {
		return nil, errors.New("list the Proxmox VMs: the answer names no host, so it cannot be complete\n" + urlHint)
	}
	slices.SortFunc(l.guests, func(a, b resource) int { return cmp.Compare(a.id(), b.id()) })
	return l, p.readUntagged(ctx, l)
}

// listSettled first lets the creates end that this token began and nobody awaits. Until then such a VM
// has neither name nor tags, and would be made a second time.
func (p *Provider) listSettled(ctx context.Context) (*listing, error) {
	if err := p.awaitHiddenCreates(ctx); err != nil {
		return nil, err
	}
	l, err := p.list(ctx)
	if err != nil {
		return nil, err
	}
	awaited := map[int64]bool{}
	for _, id := range p.creating.Range {
		awaited[id.(int64)] = true
	}
	return p.settle(ctx, l, func(id int64) bool { return !awaited[id] })
}

func (p *Provider) settle(ctx context.Context, l *listing, concerns func(id int64) bool) (*listing, error) {
	waited := false
	for _, guest := range l.guests {
		if guest.Type != "qemu" || guest.Lock != "create" || !l.online(guest.Node) || !concerns(guest.id()) {
			continue
		}
		if err := p.api.awaitStrays(ctx, guest.Node, string(guest.VMID), "qmcreate"); err != nil {
			return nil, err
		}
		waited = true
	}
	if waited {
		return p.list(ctx)
	}
	return l, nil
}

// isTaken asks the allocator of ids, from which no rule hides a guest.
func (p *Provider) isTaken(ctx context.Context, id int64) (bool, error) {
	err := p.api.get(ctx, "/cluster/nextid?vmid="+strconv.FormatInt(id, 10), nil)
	if says(err, msgIDTaken) {
		return true, nil
	}
	return false, err
}

// confirmUnlisted makes sure that no VM of ours hides behind an id that the listing lacks.
func (p *Provider) confirmUnlisted(ctx context.Context, name string, id int64) error {
	if taken, err := p.isTaken(ctx, id); !taken {
		return err
	}
	// Freed ids are reused at once, so the guest may just have come, or come and gone.
	l, err := p.list(ctx)
	if err != nil {
		return err
	}
	if _, listed := l.withID(id); listed {
		return errChanged
	}
	if taken, err := p.isTaken(ctx, id); !taken {
		return err
	}
	if gone, err := p.wasDestroyed(ctx, l, id); gone || err != nil {
		return err
	}
	remedy := fmt.Sprintf("grant the token VM.Audit on /vms/%d", id)
	if pool := p.settings.ResourcePool; pool != "" {
		remedy = fmt.Sprintf("if it is that machine, run `pveum pool modify %s --vms %d --allow-move 1`; otherwise %s", pool, id, remedy)
	}
	return hint.With(fmt.Errorf("look for %s: VM %d exists, but the API token may not see it", name, id), "%s", remedy)
}

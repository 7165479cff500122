package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A token whose rights are on a resource pool has none on a VM until its creation has ended. Till then it does
// not see the VM, and may not give it tags: the mark is in the notes, and the tags follow.

// vmsPath is where a token needs its rights to VMs.
func (p *Provider) vmsPath() string {
	if p.settings.ResourcePool == "" {
		return "/vms"
	}
	return "/pool/" + p.settings.ResourcePool
}

// sightPrivileges are those without which a listing is silently incomplete.
func (p *Provider) sightPrivileges() []string {
	if p.settings.ResourcePool == "" {
		return []string{"VM.Audit"}
	}
	return []string{"Pool.Audit", "VM.Audit"}
}

func (p *Provider) readResourcePool(ctx context.Context, s *survey) error {
	if p.settings.ResourcePool == "" {
		return nil
	}
	err := p.api.get(ctx, "/pools?poolid="+url.QueryEscape(p.settings.ResourcePool), nil)
	if s.noResourcePool = says(err, "does not exist"); s.noResourcePool {
		return nil
	}
	return err
}

// readUntagged gives the listing the marks of the VMs that still have them in their notes only.
func (p *Provider) readUntagged(ctx context.Context, l *listing) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, guest := range l.guests {
		if guest.Pool == "" || string(guest.Pool) != p.settings.ResourcePool || guest.Type != "qemu" || len(markFields(string(guest.Tags))) > 0 || !l.online(guest.Node) {
			continue
		}
		reads.Go(func() error {
			v, ours, err := p.read(ctx, guest.Node, guest.id())
			if ours {
				l.guests[i].Tags, l.guests[i].mark, l.guests[i].marked = scalar(v.current["tags"]), v.stamp, true
			}
			if says(err, msgNoConfig, msgHidden) || isUnreachable(err) {
				return nil
			}
			return err
		})
	}
	return reads.Wait()
}

// awaitHiddenCreates lets those end that a killed run began, before this one has begun any.
func (p *Provider) awaitHiddenCreates(ctx context.Context) error {
	if p.settings.ResourcePool == "" {
		return nil
	}
	release, err := p.turns.Take(ctx, "hidden creates")
	if err != nil {
		return err
	}
	defer release()
	if p.noHiddenCreates {
		return nil
	}
	hosts, err := p.api.onlineHosts(ctx)
	if err != nil {
		return err
	}
	waits, ctx := errgroup.WithContext(ctx)
	for _, host := range hosts {
		waits.Go(func() error {
			if err := p.api.awaitStrays(ctx, host, anySubject, "qmcreate"); !isUnreachable(err) {
				return err
			}
			return nil
		})
	}
	err = waits.Wait()
	p.noHiddenCreates = err == nil
	return err
}

// wasDestroyed reports whether the hosts' task histories show the end of the last VM that we made with that id.
// Whoever has the id now is then someone else.
func (p *Provider) wasDestroyed(ctx context.Context, l *listing, id int64) (bool, error) {
	if p.settings.ResourcePool == "" {
		return false, nil
	}
	ctx = withAccount(ctx, "")
	conn, err := p.api.connect()
	if err != nil {
		return false, err
	}
	var made, restored, destroyed, destroyedByUs int64
	for host := range l.hosts {
		var tasks []struct {
			UPID            upid
			Status, EndTime scalar
		}
		if !l.online(host) {
			continue
		}
		if err := p.api.get(ctx, fmt.Sprintf("%s/tasks?vmid=%d&limit=1000", hostPath(host), id), &tasks); err != nil {
			return false, err
		}
		for _, task := range tasks {
			switch ours, end := p.api.isOurs(conn, task.UPID.user()), task.EndTime.int(); {
			case !succeeded(string(task.Status)):
			case task.UPID.kind() == "qmcreate" && ours:
				made = max(made, end)
			case task.UPID.kind() == "qmrestore":
				restored = max(restored, end)
			case task.UPID.kind() == "qmdestroy" && ours:
				destroyedByUs = max(destroyedByUs, end)
			case task.UPID.kind() == "qmdestroy":
				destroyed = max(destroyed, end)
			}
		}
	}
	// A backup of that VM has its mark.
	return destroyedByUs > max(made, restored) || made > 0 && destroyed > max(made, restored), nil
}

func (p *Provider) putTags(ctx context.Context, v *vm) error {
	if !v.untagged {
		return nil
	}
	return p.edit(ctx, v, "/config", params{"tags": v.current["tags"], "onboot": 1})
}

func (p *Provider) isOutsidePool(v *vm) bool {
	return p.settings.ResourcePool != "" && v.resourcePool != p.settings.ResourcePool
}

func (p *Provider) joinPool(ctx context.Context, v *vm) error {
	if !p.isOutsidePool(v) {
		return nil
	}
	return p.api.run(withAccount(ctx, ""), http.MethodPut, "/pools", params{"poolid": p.settings.ResourcePool, "vms": strconv.FormatInt(v.id, 10)})
}

// checkResourcePool says why the VMs that stay cannot be in it.
func (p *Provider) checkResourcePool(s *survey, want []cluster.Spec) (reasons []string) {
	pool := p.settings.ResourcePool
	if s.noResourcePool && len(want) > 0 {
		reasons = append(reasons, fmt.Sprintf("proxmox.resource_pool: Proxmox has no pool %s\nhint: run `pveum pool add %[1]s`", pool))
	}
	var strays []string
	a := s.rights.accounts[""]
	for _, spec := range want {
		if spec.Existing == nil {
			continue
		}
		if v := s.vms[spec.Existing.UUID]; v != nil && p.isOutsidePool(v) && (v.resourcePool != "" || a != nil && len(a.lacks(p.vmsPath(), []string{"Pool.Allocate"})) > 0) {
			strays = append(strays, strconv.FormatInt(v.id, 10))
		}
	}
	if len(strays) > 0 {
		reasons = append(reasons, fmt.Sprintf("proxmox.resource_pool: the API token may not move the VMs %s into %s\nhint: run `pveum pool modify %[2]s --vms %s --allow-move 1`",
			listOf(strays), pool, strings.Join(strays, ",")))
	}
	return reasons
}

package proxmox

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// A disk grows at once, but Talos only uses the space after a restart. What remembers the restart is a
// pending change to the SMBIOS SKU, which holds the old size: Proxmox itself applies it at the next power
// cycle, whoever causes it, and carries it through a migration.
const grownSKU = "GrownFrom%dG"

// parallelAllocations bounds the work on one storage, whose lock lets others wait for only 10 s.
const parallelAllocations = 4

// grownFrom returns the size of the boot disk before it grew, while the restart is due.
func (v *vm) grownFrom() (size api.GiB, due bool) {
	smbios := parseProperties(v.next["smbios1"], "")
	sku := smbios["sku"]
	if v.power != cluster.Running || sku == parseProperties(v.current["smbios1"], "")["sku"] {
		return 0, false
	}
	if smbios["base64"] == "1" {
		decoded, _ := base64.StdEncoding.DecodeString(sku)
		sku = string(decoded)
	}
	_, err := fmt.Sscanf(sku, grownSKU, &size)
	return size, err == nil
}

func (v *vm) diskInUse() api.GiB {
	if size, due := v.grownFrom(); due {
		return size
	}
	_, size := v.current.disk()
	return api.GiB(size / gib)
}

// smbiosAfterGrowth returns the smbios1 option with a SKU that differs from every earlier one.
func (v *vm) smbiosAfterGrowth() string {
	smbios := parseProperties(v.next["smbios1"], "")
	smbios["sku"] = fmt.Sprintf(grownSKU, v.diskInUse()) + rand.Text()[:8]
	if smbios["base64"] == "1" {
		smbios["sku"] = base64.StdEncoding.EncodeToString([]byte(smbios["sku"]))
	}
	return smbios.String()
}

type turnKey struct{}

// AwaitTurn implements provider.Queue.
func (p *Provider) AwaitTurn(ctx context.Context, m cluster.Resolved) (context.Context, func(), error) {
	if leave, queued := ctx.Value(turnKey{}).(func()); queued {
		return ctx, leave, nil
	}
	release, err := p.acquireStorages(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	leave := sync.OnceFunc(release)
	return context.WithValue(ctx, turnKey{}, leave), leave, nil
}

// acquireStorages takes a slot of each storage that a new machine has a disk on, always in the same order.
func (p *Provider) acquireStorages(ctx context.Context, m cluster.Resolved) (release func(), err error) {
	locations := map[string]bool{}
	for _, d := range p.disksOf(m.Pool) {
		locations[placementOf(m).location(m.Host, d.storage)] = true
	}
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	for _, location := range slices.Sorted(maps.Keys(locations)) {
		one, err := p.turns.Share(ctx, "storage "+location, parallelAllocations)
		if err != nil {
			release()
			return nil, err
		}
		releases = append(releases, one)
	}
	return release, nil
}

func (p *Provider) growDisk(ctx context.Context, v *vm, m cluster.Resolved) error {
	storage, size := v.current.disk()
	if size == 0 || size >= int64(m.Pool.Disk)*gib {
		return nil
	}
	// The marker goes first, so that no kill leaves a grown disk without it.
	if _, due := v.grownFrom(); v.power == cluster.Running && !due {
		if err := p.edit(ctx, v, "/config", params{"smbios1": v.smbiosAfterGrowth()}); err != nil {
			return err
		}
	}
	release, err := p.turns.Share(ctx, "storage "+placementOf(m).location(v.host, storage), parallelAllocations)
	if err != nil {
		return err
	}
	defer release()
	return p.edit(ctx, v, "/resize", params{"disk": bootDisk, "size": fmt.Sprintf("%dG", m.Pool.Disk)})
}

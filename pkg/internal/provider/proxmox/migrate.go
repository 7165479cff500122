package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// migrationTimeout allows for terabytes of local disks.
const migrationTimeout = 24 * time.Hour

// handOnTimeout is how long the HA manager may take to begin a migration that it was asked for.
const handOnTimeout = 3 * time.Minute

// Move implements provider.Mover.
func (p *Provider) Move(ctx context.Context, m cluster.Resolved) error {
	release, err := p.turns.Take(ctx, "migration")
	if err != nil {
		return err
	}
	defer release()
	ref, to := m.Existing.Ref, m.Move.To
	err = p.change(ctx, ref, func(ctx context.Context, v *vm) error {
		switch {
		case v.host == to:
			return nil
		case v.power == cluster.Running && !m.Move.Live:
			return hint.With(fmt.Errorf("VM %d has been started since the plan was made", v.id), "run the same command again")
		}
		// First, so that no kill loses the way back.
		if err := p.noteOrigin(ctx, v, m.Pool); err != nil {
			return err
		}
		body := params{"target": to}
		if v.power == cluster.Running {
			body["online"], body["with-local-disks"] = 1, 1
		}
		if err := p.api.run(ctx, http.MethodPost, v.path()+"/migrate", body); err != nil {
			return err
		}
		return p.awaitArrival(ctx, v, to)
	})
	if err != nil {
		return err
	}
	return p.change(ctx, ref, func(ctx context.Context, v *vm) error {
		if tags := v.allTags(); strings.EqualFold(tags.value(fromTag), v.host) {
			return p.edit(ctx, v, "/config", params{"tags": tags.with(fromTag, "").String()})
		}
		return nil
	})
}

// noteOrigin keeps the first host of a VM that is moved again.
func (p *Provider) noteOrigin(ctx context.Context, v *vm, pool *api.Pool) error {
	tags := v.allTags()
	if tags.value(fromTag) != "" {
		return nil
	}
	if pool.Node == v.host {
		tags = tags.with(homeTag, v.host)
	}
	return p.edit(ctx, v, "/config", params{"tags": tags.with(fromTag, v.host).String()})
}

// awaitArrival is for a VM under high availability, whose task only hands the request on. Its lock shows the migration.
func (p *Provider) awaitArrival(ctx context.Context, v *vm, to string) error {
	late := hint.With(fmt.Errorf("VM %d has not arrived on %s", v.id, to), "see `ha-manager status` and the task history of %s, then run the same command", v.host)
	lastSeen := time.Now()
	return pace.Poll(ctx, migrationTimeout, late, func() (bool, error) {
		l, err := p.list(ctx)
		if err != nil {
			return false, err
		}
		switch guest, _ := l.withUUID(v.uuid); {
		case guest.Lock == "migrate":
			lastSeen = time.Now()
		case guest.Node == to:
			return true, nil
		case time.Since(lastSeen) > handOnTimeout:
			return false, late
		}
		return false, nil
	})
}

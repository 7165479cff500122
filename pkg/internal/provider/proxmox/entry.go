package proxmox

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	pve "github.com/luthermonson/go-proxmox"
)

type hostRow struct{ Node, Status string }

func onlineAmong(rows []hostRow) (names []string) {
	for _, row := range rows {
		if row.Status != "offline" {
			names = append(names, row.Node)
		}
	}
	return names
}

func (c *client) onlineHosts(ctx context.Context) ([]string, error) {
	var rows []hostRow
	err := c.get(ctx, "/nodes", &rows)
	return onlineAmong(rows), err
}

// chooseEntry asks all servers at once, so that a dead one costs no time. A host that is cut off from most others
// answers too, but can change nothing, and so is the last choice.
func (c *client) chooseEntry(ctx context.Context, conn *connection) (*string, error) {
	release, err := c.choosing.Take(ctx, "")
	if err != nil {
		return nil, err
	}
	defer release()
	if entry := c.entry.Load(); entry != nil {
		return entry, nil
	}
	type answer struct {
		server  string
		quorate bool
		err     error
	}
	answers, proven := make(chan answer, len(conn.servers)), c.answered.Load()
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, server := range conn.servers {
		go func() {
			var rows []hostRow
			err := c.sendTo(asking, conn.via(server), false, http.MethodGet, "/nodes", func(ctx context.Context, api *pve.Client) error {
				return api.Get(ctx, "/nodes", &rows)
			})
			answers <- answer{server, 2*len(onlineAmong(rows)) > len(rows), err}
		}()
	}
	var (
		entry  *string
		faults []error
	)
	for range conn.servers {
		a := <-answers
		if a.err != nil {
			faults = append(faults, a.err)
		} else if entry = &a.server; a.quorate {
			break
		}
	}
	if entry == nil {
		return nil, cmp.Or(ctx.Err(), noEntry(faults, proven))
	}
	c.entry.Store(entry)
	return entry, nil
}

// noEntry names what each server did, with the remedy of the one that got furthest.
func noEntry(errs []error, proven bool) error {
	all := &fault{what: "no host in proxmox.url serves", passing: proven}
	var causes []string
	for _, err := range errs {
		if f, ok := errors.AsType[*fault](err); ok {
			causes = append(causes, f.what+": "+f.message)
			all.passing = all.passing || f.passing
			if f.status >= all.status {
				all.status, all.hint = f.status, f.hint
			}
		}
	}
	slices.Sort(causes)
	all.message = strings.Join(causes, "; ")
	return all
}

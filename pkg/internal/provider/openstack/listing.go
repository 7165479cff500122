package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/openstack/cloud"
)

const listingTimeout = 30 * time.Second

var errListingUnsettled = hint.With(errors.New("a server is still being scheduled, and Nova may be leaving others out"),
	"run the same command; if a server stays in BUILD, delete it in OpenStack")

// listServers returns each of the project's servers once.
//
// While Nova schedules a server it has two records of it. On different pages both are listed. On one page the second
// is dropped, which leaves the page short and so without a link to the next. Such a page is therefore never the last.
func (c *services) listServers(ctx context.Context) ([]*server, error) {
	var all []*server
	var from servers.ListOpts
	err := cloud.Poll(ctx, listingTimeout, errListingUnsettled, func() (bool, error) {
		var lastPage []*server
		found, err := cloud.List(ctx, servers.List(c.nova, from), func(page pagination.Page) ([]*server, error) {
			lastPage = nil
			err := servers.ExtractServersInto(page, &lastPage)
			return lastPage, err
		})
		if from.Marker != "" && gophercloud.ResponseCodeIs(err, http.StatusBadRequest) {
			all, from.Marker = nil, "" // that server has been deleted since
			return false, nil
		}
		all = append(all, found...)
		if !slices.ContainsFunc(lastPage, func(s *server) bool { return s.Task == "scheduling" }) {
			return true, err
		}
		from.Marker = lastPage[len(lastPage)-1].ID
		return false, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the servers: %w", err)
	}
	latest := map[string]*server{}
	for _, s := range all {
		latest[s.ID] = s
	}
	return slices.DeleteFunc(all, func(s *server) bool { return latest[s.ID] != s }), nil
}

// listServerIDs costs Nova a fraction of a listing with details. It can lack a server, so ask for that one before acting.
func (c *services) listServerIDs(ctx context.Context, status string) ([]string, error) {
	found, err := cloud.List(ctx, servers.ListSimple(c.nova, servers.ListOpts{Status: status}), servers.ExtractServers)
	ids := make([]string, len(found))
	for i, s := range found {
		ids[i] = s.ID
	}
	return ids, err
}

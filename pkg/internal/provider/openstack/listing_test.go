package openstack

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/gophercloud/gophercloud/v2"
)

// A pagedNova lists as get_all does in Nova's compute/api.py: the build requests, then the cell, each newest first.
type pagedNova struct {
	limit          int
	requests, cell []string
	// between is what happens in the cloud after each page.
	between func()
}

func (n *pagedNova) RoundTrip(r *http.Request) (*http.Response, error) {
	defer n.between()
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	ids := slices.Concat(n.requests, n.cell)
	if marker := r.URL.Query().Get("marker"); slices.Contains(ids, marker) {
		ids = ids[slices.Index(ids, marker)+1:]
	} else if marker != "" {
		w.WriteHeader(http.StatusBadRequest)
		ids = nil
	}
	page := []server{}
	for i, id := range ids[:min(n.limit, len(ids))] {
		s := server{ID: id, Status: statusActive}
		if slices.Contains(n.requests, id) {
			s.Status, s.Task = statusBuild, "scheduling"
		}
		if !slices.Contains(ids[:i], id) {
			page = append(page, s)
		}
	}
	body := map[string]any{"servers": page}
	if len(page) == n.limit {
		body["servers_links"] = []gophercloud.Link{{Rel: "next", Href: "http://127.0.0.1/servers/detail?marker=" + page[len(page)-1].ID}}
	}
	err := json.NewEncoder(w).Encode(body)
	response := w.Result()
	response.Request = r
	return response, err
}

func (n *pagedNova) list(t *testing.T) (ids []string, err error) {
	c := &services{nova: &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: n}}, Endpoint: "http://127.0.0.1/",
	}}
	all, err := c.listServers(t.Context())
	for _, s := range all {
		ids = append(ids, s.ID)
	}
	slices.Sort(ids)
	return ids, err
}

func TestEachServerIsListedOnceWhileOthersAreScheduled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(500) {
			random := rand.New(rand.NewPCG(seed, 0))
			var want []string
			for i := range 1 + random.IntN(8) {
				want = append(want, fmt.Sprint(i))
			}
			// The newest have a build request, and the oldest of those are in the cell as well.
			requested := random.IntN(len(want) + 1)
			n := &pagedNova{limit: 2 + random.IntN(8), requests: want[:requested], cell: want[random.IntN(requested+1):]}
			n.between = func() {
				switch {
				case len(n.requests) == 0 || random.IntN(3) == 0:
				case len(n.cell) < len(want):
					n.cell = want[len(want)-len(n.cell)-1:]
				default:
					n.requests = n.requests[:len(n.requests)-1]
				}
			}
			if got, err := n.list(t); err != nil || !slices.Equal(got, want) {
				t.Fatalf("seed %d: listed %v, want %v; error: %v", seed, got, want, err)
			}
		}
	})
}

func TestAListingOutlastsTheServerThatCutItShort(t *testing.T) {
	n := &pagedNova{limit: 2, requests: []string{"new"}, cell: []string{"new", "old"}}
	n.between = func() { n.requests, n.cell = nil, []string{"old"} }
	if got, err := n.list(t); err != nil || !slices.Equal(got, []string{"old"}) {
		t.Errorf("listed %v; error: %v", got, err)
	}
}

func TestAListingThatStaysShortIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &pagedNova{limit: 2, requests: []string{"stuck"}, cell: []string{"stuck"}, between: func() {}}
		if got, err := n.list(t); !errors.Is(err, errListingUnsettled) {
			t.Errorf("listed %v; error: %v", got, err)
		}
	})
}

package openstack

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// The lab shows this on a real Nova too, but only where one is installed.
func TestOnlyAServerWithTheUUIDAndTheMarkIsTouched(t *testing.T) {
	ours := cluster.Mark{Owner: cluster.Owner{Cluster: "prod", Identity: "abc"}, Pool: "w", Number: 1}
	namesake := ours
	namesake.Identity = "def"
	for name, tt := range map[string]struct {
		metadata metadata
		uuid     string
		notOwned bool
	}{
		"no mark":               {nil, "one", true},
		"a part of the mark":    {metadata{tagset.Identity: ours.Identity}, "one", true},
		"a namesake's mark":     {tagset.OfMark(namesake), "one", true},
		"the mark, and no UUID": {tagset.OfMark(ours), "", false},
	} {
		t.Run(name, func(t *testing.T) {
			nova := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodGet || r.URL.Path != "/servers/one" {
					t.Errorf("Nova was sent %s %s", r.Method, r.URL.Path)
					w.WriteHeader(http.StatusForbidden)
					return
				}
				data := tagset.Merge(tt.metadata, metadata{tagset.Unfinished: "true"})
				_ = json.NewEncoder(w).Encode(map[string]server{"server": {ID: "one", Name: ours.Name(), Status: statusActive, Metadata: data}})
			}))
			defer nova.Close()
			p := New(&api.Cluster{OpenStack: &api.OpenStack{}}, "", ours.Owner, nil)
			p.services = &services{nova: &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: nova.URL + "/"}}
			ctx, ref := t.Context(), cluster.Ref{Name: ours.Name(), UUID: tt.uuid}
			for call, err := range map[string]error{
				"Delete": p.Delete(ctx, ref), "Stop": p.Stop(ctx, ref), "Joined": p.Joined(ctx, ref), "deleteStillborn": p.deleteStillborn(ctx, p.services, ref.UUID),
			} {
				if err == nil || errors.Is(err, provider.ErrNotOwned) != tt.notOwned {
					t.Errorf("%s = %v", call, err)
				}
			}
		})
	}
}

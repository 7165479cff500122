package openstack

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

var volumeMark = cluster.Mark{Owner: cluster.Owner{Cluster: "prod", Identity: "abc"}, Pool: "w", Number: 1}

func serverWithVolume(role string) (*server, *volume) {
	s := &server{
		ID: "one", Status: statusActive, Volumes: []attachedVolume{{"v", true}},
		Metadata: tagset.Merge(tagset.OfMark(volumeMark), metadata{keyVolume + "0": "v"}),
	}
	return s, &volume{
		ID: "v", Size: 50, Attachments: []volumes.Attachment{{ServerID: s.ID}},
		Metadata: tagset.Merge(tagset.OfMark(volumeMark), metadata{keyRole: role}),
	}
}

func TestWhatGoesWithAServer(t *testing.T) {
	for name, tt := range map[string]struct {
		role  string
		edit  func(*server, *volume)
		goes  bool
		named []string
	}{
		"a data disk":                {role: "data-osd", goes: true, named: []string{"osd (50 GiB)"}},
		"the boot volume":            {role: roleBoot, goes: true},
		"etcd's volume":              {role: roleEtcd, goes: true},
		"one that has lost its role": {goes: true, named: []string{"volume v (50 GiB)"}},
		"a preserved one":            {role: "data-osd", edit: func(s *server, _ *volume) { s.Volumes[0].DeleteOnTermination = false }},
		"a detached one":             {role: "data-osd", edit: func(s *server, v *volume) { s.Volumes, v.Attachments = nil, nil }},
		"a moved one":                {role: "data-osd", edit: func(s *server, v *volume) { s.Volumes, v.Attachments[0].ServerID = nil, "two" }},
		"another server's":           {role: "data-osd", edit: func(s *server, _ *volume) { delete(s.Metadata, keyVolume+"0") }},
	} {
		t.Run(name, func(t *testing.T) {
			s, v := serverWithVolume(tt.role)
			if tt.edit != nil {
				tt.edit(s, v)
			}
			if goes, named := s.takesAlong(v), s.dataDisks([]*volume{v}); goes != tt.goes || !slices.Equal(named, tt.named) {
				t.Errorf("it goes: %t, and is named %q; want %t and %q", goes, named, tt.goes, tt.named)
			}
		})
	}
}

func TestAVolumeThatOutlivesItsServerIsSweptOnlyIfUnused(t *testing.T) {
	for _, unused := range []bool{true, false} {
		_, v := serverWithVolume("data-osd")
		v.Attachments = nil
		if unused {
			v.Metadata[tagset.Unfinished] = "true"
		}
		if pruned, cleared := isSpare(v, nil), looseFor(volumeMark)(v); pruned != unused || cleared != unused {
			t.Errorf("unused: %t, pruned: %t, deleted for a successor: %t", unused, pruned, cleared)
		}
	}
}

func TestJoiningMarksTheVolumesBeforeTheServer(t *testing.T) {
	s, v := serverWithVolume("data-osd")
	s.Metadata[tagset.Unfinished], v.Metadata[tagset.Unfinished] = "true", "true"
	deleted := make(chan string, 4)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deleted <- r.URL.Path
			return
		}
		_ = json.NewEncoder(w).Encode(map[string]*server{"server": s})
	}))
	defer endpoint.Close()
	client := &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: endpoint.URL + "/"}
	p := New(&api.Cluster{OpenStack: &api.OpenStack{}}, "", volumeMark.Owner, nil)
	p.services = &services{nova: client, cinder: client, volumes: wait.NewShared(0, func(context.Context) ([]*volume, error) { return []*volume{v}, nil })}
	if err := p.Joined(t.Context(), cluster.Ref{Name: volumeMark.Name(), UUID: s.ID}); err != nil {
		t.Fatal(err)
	}
	close(deleted)
	var got []string
	for path := range deleted {
		got = append(got, path)
	}
	if want := []string{"/volumes/v/metadata/pools.unfinished", "/servers/one/metadata/pools.unfinished"}; !slices.Equal(got, want) {
		t.Errorf("deleted %q; want %q", got, want)
	}
}

package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	tokenHeader = "X-Auth-Token"
	keystone    = "Keystone"
)

// A grant is what Keystone gives for a login.
type grant struct {
	token, project, region string
	catalog                []tokens.CatalogEntry
}

func (g grant) endpoint(visibility string, types []string) string {
	for _, kind := range types {
		for _, entry := range g.catalog {
			for _, e := range entry.Endpoints {
				if entry.Type == kind && e.Interface == visibility && cmp.Or(e.RegionID, e.Region) == g.region {
					return gophercloud.NormalizeURL(e.URL)
				}
			}
		}
	}
	return ""
}

// A session keeps an account's token fresh, and puts it on requests.
type session struct {
	auth Auth
	next http.RoundTripper

	// turn guards the rest. Unlike a mutex, it can be given up on.
	turn    chan struct{}
	current grant
	// refusal is kept, because every further try with a wrong password counts towards a lockout.
	refusal error
}

// RoundTrip sends a request once more if its token has expired. No service acts on such a request.
func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get(tokenHeader) == "" { // redirected to another host
		return s.next.RoundTrip(req)
	}
	resp, used, err := s.send(req, "")
	if err != nil || resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	if isStream(req) {
		if _, err := s.grant(req.Context(), used); err != nil {
			return nil, err
		}
		return nil, &Error{text: "the token expired during an upload", passing: true}
	}
	resp, _, err = s.send(req, used)
	return resp, err
}

func (s *session) send(req *http.Request, stale string) (resp *http.Response, token string, err error) {
	g, err := s.grant(req.Context(), stale)
	if err != nil {
		return nil, "", err
	}
	req = req.Clone(req.Context())
	req.Header.Set(tokenHeader, g.token)
	resp, err = s.next.RoundTrip(req)
	return resp, g.token, err
}

// grant logs in if there is no token yet, or only the stale one.
func (s *session) grant(ctx context.Context, stale string) (grant, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return grant{}, ctx.Err()
	}
	if s.refusal != nil {
		return grant{}, s.refusal
	}
	if s.current.token != "" && s.current.token != stale {
		return s.current, nil
	}
	g, err := s.login(ctx)
	if err == nil {
		s.current = g
	} else if Status(err) == http.StatusUnauthorized {
		s.refusal = err
	}
	return g, err
}

func (s *session) login(ctx context.Context) (grant, error) {
	client := &gophercloud.ServiceClient{ProviderClient: s.providerClient(keystone, s.next), Endpoint: s.auth.URL + "/"}
	// A redirect would take the credential along.
	client.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	result := tokens.Create(ctx, client, s.auth.options())
	if _, explained := errors.AsType[*Error](result.Err); explained || ctx.Err() != nil {
		return grant{}, cmp.Or(ctx.Err(), result.Err)
	}
	var body struct {
		Project struct{ ID string }
		Catalog []tokens.CatalogEntry
	}
	if err := result.ExtractInto(&body); err != nil {
		return grant{}, fmt.Errorf("log in with %s: %w\n%s", s.auth.Source, err, s.auth.hint())
	}
	if body.Project.ID == "" {
		return grant{}, hint.With(fmt.Errorf("log in with %s: no project is named", s.auth.Source), "set project_id in clouds.yaml, or OS_PROJECT_ID")
	}
	region, err := chooseRegion(s.auth.Region, body.Catalog)
	return grant{result.Header.Get("X-Subject-Token"), body.Project.ID, region, body.Catalog}, err
}

// chooseRegion does not guess among several: in the wrong one, all machines would seem to be gone.
func chooseRegion(wanted string, catalog []tokens.CatalogEntry) (string, error) {
	var regions []string
	for _, entry := range catalog {
		for _, e := range entry.Endpoints {
			if entry.Type == "compute" {
				regions = append(regions, cmp.Or(e.RegionID, e.Region))
			}
		}
	}
	slices.Sort(regions)
	regions = slices.Compact(regions)
	remedy := "set openstack.region to one of " + strings.Join(regions, ", ")
	switch {
	case len(regions) == 0:
		return "", hint.With(fmt.Errorf("find Nova: %w", ErrNoService), "check that the credential is for a project that may run servers")
	case slices.Contains(regions, wanted):
		return wanted, nil
	case wanted != "":
		return "", hint.With(fmt.Errorf("find region %q: the cloud has none of that name", wanted), "%s", remedy)
	case len(regions) > 1:
		return "", hint.With(fmt.Errorf("choose a region: the cloud has %d", len(regions)), "%s", remedy)
	}
	return regions[0], nil
}

func (s *session) providerClient(service string, transport http.RoundTripper) *gophercloud.ProviderClient {
	client := &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: transport}}
	client.UserAgent.Prepend("kubectl-pools")
	// Every failure passes through this hook, which ends the request with the error that it returns.
	client.RetryFunc = func(ctx context.Context, method, url string, _ *gophercloud.RequestOpts, err error, _ uint) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return explain(err, service, method, url, s.auth)
	}
	return client
}

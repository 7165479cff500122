//go:build openstack

package cloud

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// A recorder is a cloud that notes how a client logs in, and where it then looks for Nova.
type recorder struct {
	*httptest.Server
	mu          sync.Mutex
	login, nova string
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	type object = map[string]any
	w.Header().Set("Content-Type", "application/json")
	var answer object
	switch path := strings.TrimSuffix(req.URL.Path, "/"); {
	case strings.HasPrefix(path, "/nova/"):
		r.nova = cmp.Or(r.nova, strings.Split(path, "/")[2])
		w.WriteHeader(http.StatusTeapot)
	case req.Method == http.MethodPost:
		var body any
		_ = json.NewDecoder(req.Body).Decode(&body)
		sorted, _ := json.Marshal(body)
		r.login = path + " " + string(sorted)
		var endpoints []object
		for _, region := range []string{"A", "B"} {
			for _, kind := range []string{"public", "internal", "admin"} {
				endpoints = append(endpoints, object{"interface": kind, "region": region, "region_id": region, "url": r.URL + "/nova/" + region + "-" + kind + "/v2.1"})
			}
		}
		w.Header().Set("X-Subject-Token", "issued")
		w.WriteHeader(http.StatusCreated)
		answer = object{"token": object{
			"methods": []string{"password"}, "expires_at": "2999-01-01T00:00:00Z", "user": object{"id": "u"}, "project": object{"id": "p"},
			"catalog": []object{{"type": "compute", "endpoints": endpoints}},
		}}
	default:
		answer = object{"version": object{"id": "v3.14", "status": "stable", "links": []object{{"rel": "self", "href": r.URL + strings.TrimSuffix(path, "/v3") + "/v3/"}}}}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

// take returns what was seen since the last call, or "" if nobody got as far as Nova.
func (r *recorder) take() (seen string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.nova != "" {
		seen = r.nova + " after " + r.login
	}
	r.login, r.nova = "", ""
	return seen
}

// The forms are those of the manuals of openstacksdk and of the client, with every address replaced by the recorder's.
func TestOpenStackClientReadsTheSame(t *testing.T) {
	const (
		// Where no domain is named, the client sends none, which Keystone refuses. The plugin takes the default one.
		bare   = "username: me, password: hunter2, project_name: p"
		user   = bare + ", user_domain_name: D, project_domain_id: d"
		auth   = "auth: {auth_url: URL, " + user + "}"
		trust  = "cacert: ca.pem, "
		plain  = trust + "region_name: A, "
		home   = "home/.config/openstack/"
		openrc = "OS_CLOUD= OS_AUTH_URL=URL/v3 OS_CACERT=ca.pem OS_REGION_NAME=B "
	)
	type files = map[string]string
	cloud := func(settings string) string { return "clouds: {c: {" + settings + "}}" }
	only := func(settings string) files { return files{"clouds.yaml": cloud(settings)} }
	for name, tt := range map[string]struct {
		files     files
		variables string
		// nova is the endpoint that both must reach, or empty if neither may.
		nova string
	}{
		"the dashboard's": {
			only(plain + "interface: public, identity_api_version: 3, auth: {auth_url: URL/v3, username: me, project_id: 610275, project_name: p, user_domain_name: D}"),
			"OS_PASSWORD=typed", "A-public",
		},
		"an application credential": {
			only(plain + "auth_type: v3applicationcredential, auth: {auth_url: URL, application_credential_id: i, application_credential_secret: s}"), "", "A-public",
		},
		"a token":        {only(plain + "auth_type: v3token, auth: {auth_url: URL/v3, token: t, project_id: '1'}"), "", "A-public"},
		"one domain":     {only(plain + "auth: {auth_url: URL, domain_name: D, " + bare + "}"), "", "A-public"},
		"default_domain": {only(plain + "identity_api_version: 3, default_domain: unused, auth: {auth_url: URL, " + bare + "}"), "OS_DEFAULT_DOMAIN=d", "A-public"},
		"older spellings": {
			only(plain + "endpoint_type: internal, auth: {auth-url: URL, username: me, password: '{x}', tenant_name: p, user-domain-name: D, project-domain-name: E}"), "", "A-internal",
		},
		"keys outside auth": {only(plain + "auth_url: URL, " + user), "", "A-public"},
		"secure.yaml": {files{
			"clouds.yml":         cloud(plain + "auth: {auth_url: URL, username: me, password: old, project_name: p, domain_id: d}"),
			home + "secure.yaml": cloud("region_name: B, auth: {password: hunter2}"),
		}, "", "B-public"},
		"secure.yaml alone, with an anchor": {files{
			"clouds.yaml": "clouds: {other: {}}", "private": "shared: &s {" + plain + "interface: admin}\n" + cloud("<<: *s, "+auth),
		}, "OS_CLIENT_SECURE_FILE=private", "A-admin"},
		"a profile": {files{
			home + "clouds.yaml":        cloud("profile: vendor, auth: {" + bare + ", project_domain_id: d}"),
			home + "clouds-public.yaml": "public-clouds: {vendor: {" + trust + "regions: [B, A], auth: {auth_url: 'URL/{region_name}/v3', user_domain_name: D}}}",
		}, "", "B-public"},
		"values of a region": {only(trust + "regions: [A, {name: B, values: {interface: internal}}], " + auth), "OS_REGION_NAME=B", "B-internal"},
		"no such region":     {only(trust + "regions: [A, C], " + auth), "OS_REGION_NAME=B", ""},
		"JSON, and the first file wins": {files{
			"clouds.json":        `{"clouds": {"c": {"region_name": "B", "insecure": true, "auth": {"auth_url": "URL", "user_id": "me", "password": "x", "project_id": "1"}}}}`,
			home + "clouds.yaml": cloud(plain + auth),
		}, "", "B-public"},
		"verify":                  {only("region_name: A, verify: False, " + auth), "", "A-public"},
		"an unknown CA":           {only("region_name: A, " + auth), "", ""},
		"variables over a file":   {only("region_name: A, interface: admin, cacert: gone.pem, " + auth), "OS_INTERFACE=internal OS_CACERT=ca.pem", "A-internal"},
		"a service's own address": {only(plain + "compute_endpoint_override: URL/nova/own/v2.1, " + auth), "", "own"},
		"openrc":                  {nil, openrc + "OS_USERNAME=me OS_PASSWORD=x OS_TENANT_NAME=p OS_USER_DOMAIN_NAME=D OS_PROJECT_DOMAIN_ID=d", "B-public"},
	} {
		t.Run(name, func(t *testing.T) {
			r := &recorder{}
			r.Server = httptest.NewUnstartedServer(r)
			r.Config.ErrorLog = log.New(io.Discard, "", 0)
			r.StartTLS()
			defer r.Close()
			fill := strings.NewReplacer("=URL", "="+r.URL, " URL", " "+r.URL, "'URL", "'"+r.URL, `"URL`, `"`+r.URL).Replace
			emptyWorkstation(t, fill("OS_CLOUD=c "+tt.variables))
			for _, name := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
				t.Setenv(name, "")
			}
			t.Setenv("HOME", filepath.Join(os.Getenv("PWD"), "home"))
			all := files{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw}))}
			for path, text := range tt.files {
				all[path] = fill(text)
			}
			writeFiles(t, all)

			output, _ := exec.CommandContext(t.Context(), "openstack", "flavor", "list").CombinedOutput() // it always fails, at Nova if not before
			theirs := r.take()
			nova, err := New(api.OpenStack{}, ".", func(string) string { return "" }).Compute(t.Context())
			if err == nil {
				_, err = nova.Get(t.Context(), nova.ServiceURL("flavors"), nil, nil)
			}
			if ours := r.take(); ours != theirs || strings.Split(ours, " ")[0] != tt.nova || len(output) == 0 {
				t.Errorf("want %q from both\nthe client: %s\n%s\nthe plugin: %s\n%v", tt.nova, theirs, output, ours, err)
			}
		})
	}
}

package cloud

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// emptyWorkstation has an empty working directory and home, and only these OS_ variables.
func emptyWorkstation(t *testing.T, variables string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"} {
		t.Setenv(name, t.TempDir())
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OS_") {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

// workstation has clouds.yaml and its like in the working directory.
func workstation(t *testing.T, variables string) {
	t.Helper()
	emptyWorkstation(t, variables)
	server := httptest.NewTLSServer(nil)
	server.Close()
	writeFiles(t, map[string]string{
		"clouds.yaml": "\ufeffclouds:\r\n" + `
  a: {region_name: A, interface: internalURL, cacert: ca.pem, auth: {auth_url: "https://a.example:443/", username: me, project_name: p, user_domain_name: D}}
  b: {profile: vendor, auth: {application_credential_id: 007, application_credential_secret: hunter2}}
  dashboard: {auth: {auth_url: "https://a.example/v3", username: me, project_id: "1", project_name: p}}
  empty:`,
		"secure.yaml":        "clouds: {a: {auth: {password: hunter2}}}",
		"clouds-public.yaml": "public-clouds: {vendor: {region_name: B, auth: {auth_url: 'https://b.example/identity'}}}",
		"odd.yaml": `clouds:
  sso: {auth_type: v3oidcpassword, auth: {auth_url: "https://a.example", username: me, password: hunter2}}
  vendor: {profile: "https://vendor.example", auth: {username: me, password: hunter2}}
  regions: {regions: [A, {name: B, values: {interface: admin}}], auth: {auth_url: "https://{region_name}.example", token: hunter2}}`,
		"loop.yaml":   "clouds: &c {a: *c}",
		"broken.yaml": "clouds:\n  a:\n    auth: hunter2",
		"ca.pem":      string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	})
}

func TestResolveAuth(t *testing.T) {
	const (
		openrc   = "OS_AUTH_URL=https://a.example/v3/ OS_USERNAME=me OS_PASSWORD=hunter2 OS_USER_DOMAIN_NAME=D OS_PROJECT_ID=1 OS_PROJECT_NAME=p OS_PROJECT_DOMAIN_ID=d OS_REGION_NAME=E"
		password = `{"methods":["password"],"password":{"user":{"domain":{"name":"D"},"name":"me","password":"hunter2"}}} `
		stored   = `{"application_credential":{"id":"id","secret":"secret"},"methods":["application_credential"]} null`
	)
	both := map[string]string{"openstack.application_credential_id": "id\n", "openstack.application_credential_secret": "secret"}
	for name, tt := range map[string]struct {
		settings  api.OpenStack
		variables string
		secrets   map[string]string
		want      string
	}{
		"clouds.yaml before the variables": {api.OpenStack{Cloud: "a"}, "OS_CLOUD=b " + openrc, nil,
			"https://a.example/v3 A internal CA:true " + password + `{"project":{"domain":{"id":"default"},"name":"p"}}`},
		"a profile": {api.OpenStack{}, "OS_CLOUD=b OS_CACERT=ca.pem", nil,
			`https://b.example/identity/v3 B public CA:true {"application_credential":{"id":"007","secret":"hunter2"}`},
		"openrc":                      {api.OpenStack{URL: "https://A.example"}, openrc, nil, "https://a.example/v3 E public CA:false " + password + `{"project":{"id":"1"}}`},
		"a password on its own":       {api.OpenStack{Cloud: "dashboard"}, "OS_PASSWORD=typed", nil, `"password":"typed"`},
		"the secrets first":           {api.OpenStack{Cloud: "a", Region: "R"}, openrc, both, "https://a.example/v3 R internal CA:true " + stored},
		"another cloud's entry":       {api.OpenStack{URL: "https://c.example"}, "OS_CLOUD=a", both, "https://c.example/v3  public CA:false " + stored},
		"an entry is not needed":      {api.OpenStack{URL: "https://c.example", CAFile: "ca.pem"}, "OS_CLOUD=gone", both, "CA:true " + stored},
		"another cloud's openrc":      {api.OpenStack{URL: "https://c.example"}, openrc, nil, "is for another Keystone"},
		"another cloud's login":       {api.OpenStack{URL: "https://a.example"}, "OS_CLOUD=b", nil, "is for another Keystone"},
		"the same host in clear":      {api.OpenStack{URL: "http://a.example"}, openrc, nil, "is for another Keystone"},
		"another cloud's password":    {api.OpenStack{Cloud: "dashboard"}, "OS_AUTH_URL=https://c.example OS_PASSWORD=hunter2", nil, "has a password or an application credential"},
		"half a credential":           {api.OpenStack{Cloud: "a"}, "", map[string]string{"openstack.application_credential_id": "id"}, "only half"},
		"nothing":                     {api.OpenStack{}, "", nil, "set openstack.url or openstack.cloud"},
		"an empty entry":              {api.OpenStack{Cloud: "empty"}, "", nil, "nothing gives the address"},
		"no such entry":               {api.OpenStack{Cloud: "z"}, "", both, "a, b, dashboard, empty"},
		"a malformed file":            {api.OpenStack{Cloud: "a"}, "OS_CLIENT_CONFIG_FILE=broken.yaml", nil, "broken.yaml: line 3 is malformed"},
		"another server's password":   {api.OpenStack{Cloud: "sso"}, "OS_CLIENT_CONFIG_FILE=odd.yaml", nil, "auth_type v3oidcpassword is not supported"},
		"which the secrets spare":     {api.OpenStack{Cloud: "sso"}, "OS_CLIENT_CONFIG_FILE=odd.yaml", both, stored},
		"a profile to download":       {api.OpenStack{Cloud: "vendor"}, "OS_CLIENT_CONFIG_FILE=odd.yaml", nil, "add auth_url"},
		"the region of cluster.yaml":  {api.OpenStack{Cloud: "regions", Region: "B"}, "OS_CLIENT_CONFIG_FILE=odd.yaml OS_REGION_NAME=A", nil, "https://b.example/v3 B admin"},
		"no variable skips the check": {api.OpenStack{}, openrc + " OS_INSECURE=true OS_VERIFY=false", nil, "CA:false " + password},
		"an anchor in itself":         {api.OpenStack{Cloud: "a"}, "OS_CLIENT_CONFIG_FILE=loop.yaml", nil, "is malformed"},
		"no certificate":              {api.OpenStack{Cloud: "a", CAFile: "secure.yaml"}, "", nil, "holds no PEM certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			workstation(t, tt.variables)
			auth, err := ResolveAuth(tt.settings, ".", func(key string) string { return tt.secrets[key] })
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("%s %s %s CA:%t %s", auth.URL, auth.Region, auth.Interface, len(auth.CA) > 0, loginOf(t, auth))
			} else if strings.Contains(got, "hunter2") || !strings.Contains(got, "\nhint: ") {
				t.Errorf("the error has the password or no hint: %s", got)
			}
			if !strings.Contains(got, tt.want) || auth.Insecure {
				t.Errorf("got  %s\nwant %s", got, tt.want)
			}
		})
	}
}

// loginOf returns the identity and the scope that Keystone is sent.
func loginOf(t *testing.T, auth Auth) string {
	t.Helper()
	options := auth.options()
	scope, err := options.ToTokenV3ScopeMap()
	if err != nil {
		t.Fatal(err)
	}
	request, err := options.ToTokenV3CreateMap(scope)
	if err != nil {
		t.Fatal(err)
	}
	identity, _ := json.Marshal(request["auth"].(map[string]any)["identity"])
	scoped, _ := json.Marshal(scope)
	return string(identity) + " " + string(scoped)
}

func TestAPasswordGoesOnlyToItsOwnCloud(t *testing.T) {
	emptyWorkstation(t, "OS_CLIENT_CONFIG_FILE=project/clouds.yaml")
	writeFiles(t, map[string]string{
		"project/clouds.yaml": `clouds:
  c: {region_name: B, regions: [A, B], auth: {auth_url: "https://{region_name}.example", username: me}}
  d: {auth: {auth_url: "https://id.{region_name}.example", username: me, password: own}}`,
		"project/secure.yaml":                                "clouds: {c: {auth: {password: own}}}",
		os.Getenv("HOME") + "/.config/openstack/secure.yaml": "clouds: {c: {auth: {password: other}}}",
	})
	for settings, want := range map[[2]string]string{
		{"c", ""}:                "https://b.example/v3 own",
		{"c", "A"}:               "https://a.example/v3 own",
		{"c", "C"}:               "is not one of its regions",
		{"d", "C"}:               "https://id.c.example/v3 own",
		{"d", "other.example/x"}: "is not one of its regions",
	} {
		auth, err := ResolveAuth(api.OpenStack{Cloud: settings[0], Region: settings[1]}, ".", func(string) string { return "" })
		if got := fmt.Sprintln(auth.URL, auth.Credential.Password, err); !strings.Contains(got, want) {
			t.Errorf("%v gives %s; want %s", settings, got, want)
		}
	}
}

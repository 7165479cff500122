package cloud

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// An entry has the settings of one cloud by their keys in clouds.yaml, those under auth among them.
type entry map[string]string

// synonyms has the older spellings of keys.
var synonyms = map[string]string{
	"tenant_name": "project_name", "tenant_id": "project_id", "user_name": "username", "auth_token": "token", "auth_plugin": "auth_type",
}

// ambientEntry returns what the openstack client would use here. Region is empty unless cluster.yaml names one.
// The files are not left to gophercloud, which knows few of their forms and quotes values in its errors.
func ambientEntry(name, region string) (e entry, source string, err error) {
	env := variables()
	if name = cmp.Or(name, env["cloud"]); name == "" {
		return env, "the environment (OS_*)", nil
	}
	settings, path, err := readEntry(name)
	if err != nil {
		return entry{"cacert": env["cacert"]}, "", err
	}
	source = fmt.Sprintf("cloud %q of %s", name, path)
	if e, err = inRegion(settings, region, env["region_name"]); err != nil {
		return entry{"cacert": env["cacert"]}, "", fmt.Errorf("read %s: %w", source, err)
	}

	// A sourced openrc file of another cloud must not lend its password to this one.
	sameCloud := env["auth_url"] == "" || keystoneURL(env["auth_url"]) == keystoneURL(e["auth_url"])
	for _, keys := range [][]string{{"interface"}, {"cacert"}, {"cert", "key"}} {
		if env[keys[0]] != "" && (sameCloud || e[keys[0]] == "") {
			for _, key := range keys {
				e[key] = env[key]
			}
		}
	}
	// The dashboard's clouds.yaml leaves the password out. No variable replaces the user or the project that it names.
	fill := func(lacking bool, keys ...string) {
		for _, key := range keys {
			if sameCloud && lacking && e[key] == "" {
				e[key] = env[key]
			}
		}
	}
	fill(true, "default_domain")
	fill(e["token"] == "", "password", "application_credential_secret")
	fill(e["username"]+e["user_id"] == "", "username", "user_id", "user_domain_id", "user_domain_name")
	fill(e["project_id"]+e["project_name"]+e["trust_id"] == "", "project_id", "project_name", "project_domain_id", "project_domain_name")
	return e, source, nil
}

// variables returns the OS_ ones as an entry. None of them turns the check of certificates off.
func variables() entry {
	found := map[string]value{}
	for _, variable := range os.Environ() {
		name, text, _ := strings.Cut(variable, "=")
		if key, is := strings.CutPrefix(name, "OS_"); is && text != "" {
			found[strings.ToLower(key)] = value{text: text}
		}
	}
	e := entry{}
	e.add(found)
	e["interface"] = cmp.Or(found["interface"].text, e["interface"])
	delete(e, "verify")
	delete(e, "insecure")
	return e
}

// add lays settings over the entry. Of two spellings it takes the one that the client does.
func (e entry) add(settings map[string]value) {
	for old, key := range synonyms {
		e[key] = cmp.Or(settings[old].text, e[key])
	}
	for key, v := range settings {
		e[key] = cmp.Or(v.text, e[key])
	}
	for key, v := range settings {
		if service, is := strings.CutSuffix(key, "endpoint_type"); is && v.text != "" {
			e[service+"interface"] = v.text
		}
	}
}

var hostLabel = regexp.MustCompile(`^[\w-]+$`)

// inRegion returns the entry with the values of one of its regions: cluster.yaml's, else the variable's, else the first.
func inRegion(settings map[string]value, stated, variable string) (entry, error) {
	regions := settings["regions"].items
	if len(regions) == 0 {
		regions = settings["region_name"].items
		for name := range strings.FieldsFuncSeq(settings["region_name"].text, func(r rune) bool { return r == ',' }) {
			regions = append(regions, value{text: name})
		}
	}
	var names []string
	for _, r := range regions {
		names = append(names, cmp.Or(r.text, r.keys["name"].text))
	}
	region := cmp.Or(stated, variable)
	switch {
	case stated != "" || len(names) == 0:
	case variable == "" && slices.Contains(names, settings["region_name"].text):
		region = settings["region_name"].text
	case variable == "" || len(names) == 1:
		region = names[0]
	case !slices.Contains(names, variable):
		return nil, hint.With(fmt.Errorf("OS_REGION_NAME is %q, and it has no such region", variable), "set openstack.region to one of %s", strings.Join(names, ", "))
	}
	if i := slices.Index(names, region); i >= 0 {
		settings = merged(settings, regions[i].keys["values"].keys)
	}

	e := entry{}
	e.add(settings)
	delete(e, "default_domain") // the client takes only the variable
	e.add(settings["auth"].keys)
	e["region_name"] = region
	// A profile has one address for all regions, such as https://identity.{region_name}.example.
	for key := range e {
		if (key == "auth_url" || strings.HasSuffix(key, "_endpoint_override")) && strings.Contains(e[key], "{region_name}") {
			// Or whoever can edit cluster.yaml could choose the server that gets the password.
			if !slices.Contains(names, region) && (len(names) > 0 || !hostLabel.MatchString(region)) {
				return nil, hint.With(fmt.Errorf("its %s depends on the region, and %q is not one of its regions", key, region), "correct openstack.region, or add it to the entry's regions")
			}
			e[key] = strings.ReplaceAll(e[key], "{region_name}", region)
		}
	}
	return e, nil
}

// credential returns what auth_type logs in with. It refuses one that is meant for another server than Keystone.
func (e entry) credential(source string) (clouds.AuthInfo, error) {
	c := clouds.AuthInfo{
		AuthURL: e["auth_url"], Token: e["token"], Username: e["username"], UserID: e["user_id"], Password: e["password"],
		ApplicationCredentialID: e["application_credential_id"], ApplicationCredentialName: e["application_credential_name"],
		ApplicationCredentialSecret: e["application_credential_secret"],
		ProjectName:                 e["project_name"], ProjectID: e["project_id"], TrustID: e["trust_id"],
		UserDomainName: e["user_domain_name"], UserDomainID: e["user_domain_id"],
		ProjectDomainName: e["project_domain_name"], ProjectDomainID: e["project_domain_id"],
		DomainName: cmp.Or(e["domain_name"], e["default_domain_name"]), DomainID: cmp.Or(e["domain_id"], e["default_domain_id"]), DefaultDomain: e["default_domain"],
	}
	switch kind := e["auth_type"]; strings.TrimPrefix(kind, "v3") {
	case "", "applicationcredential":
	case "password":
		if c.Password != "" {
			c.ApplicationCredentialID, c.ApplicationCredentialName = "", ""
		}
	case "token":
		c.Password, c.ApplicationCredentialID, c.ApplicationCredentialName, c.ApplicationCredentialSecret = "", "", "", ""
	default:
		return c, fmt.Errorf("log in with %s: its auth_type %s is not supported\n%s", source, kind, storeHint("openstack"))
	}
	return c, nil
}

// insecure reports whether certificates go unchecked.
func (e entry) insecure() bool {
	is := func(key string, words ...string) bool { return slices.Contains(words, strings.ToLower(e[key])) }
	return is("insecure", "true", "yes", "on") || is("verify", "false", "no", "off")
}

// ofService returns a setting such as compute_interface, under any of the service's types.
func (e entry) ofService(types []string, key string) string {
	for _, kind := range types {
		if text := e[strings.ReplaceAll(kind, "-", "_")+"_"+key]; text != "" {
			return text
		}
	}
	return ""
}

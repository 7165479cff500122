package cloud

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider"
)

// Auth says where and as whom to log in.
type Auth struct {
	// URL is Keystone's, and ends in /v3.
	URL string
	// Region is empty if nothing names one. Interface is public, internal or admin.
	Region, Interface string
	// CA is in PEM, and empty for the system's.
	CA       []byte
	Insecure bool

	// Credential has the keys of the auth section of clouds.yaml.
	Credential clouds.AuthInfo
	// Source says where Credential came from, for messages.
	Source string
	// SecretsKey is its section of the secrets, such as "openstack". It is empty for one from clouds.yaml or
	// the OS_ variables, which belongs to whoever runs the command.
	SecretsKey string

	// entry has what clouds.yaml says of single services.
	entry entry
	tls   *tls.Config
}

// ResolveAuth finds the cluster's account in the secrets, else in clouds.yaml, else in the OS_ variables.
// It makes no request.
func ResolveAuth(settings api.OpenStack, dir string, credentials provider.Credentials) (Auth, error) {
	stored, err := storedCredential(credentials, "openstack")
	if err != nil {
		return Auth{}, err
	}
	isStored := stored != clouds.AuthInfo{}
	e, source, err := ambientEntry(settings.Cloud, settings.Region)
	if err != nil && (settings.URL == "" || !isStored) {
		return Auth{}, err
	}
	address := cmp.Or(settings.URL, e["auth_url"])
	if address == "" {
		return Auth{}, hint.With(errors.New("find OpenStack: nothing gives the address of Keystone"), "set openstack.url or openstack.cloud in cluster.yaml, or OS_CLOUD, or source the project's openrc file")
	}
	auth := Auth{Source: source}
	auth.URL = keystoneURL(address)
	if auth.URL == "" {
		return Auth{}, hint.With(errors.New("find OpenStack: the address of Keystone is not an http or https URL without a user"), "write it as https://keystone.example:5000/v3")
	}
	if theirs := e["auth_url"]; theirs != "" && keystoneURL(theirs) != auth.URL {
		if !isStored {
			return Auth{}, fmt.Errorf("log in at %s: %s is for another Keystone, %s, and is not sent\n%s, or select the right cloud with OS_CLOUD",
				auth.URL, source, keystoneURL(theirs), storeHint("openstack"))
		}
		e = entry{"cacert": os.Getenv("OS_CACERT")}
	}
	if isStored {
		auth = auth.withStored(stored, "openstack")
	} else if auth.Credential, err = e.credential(source); err != nil {
		return Auth{}, err
	} else if c := auth.Credential; c.Password == "" && c.ApplicationCredentialSecret == "" && c.Token == "" {
		return Auth{}, fmt.Errorf("log in at %s: neither the secrets nor %s has a password or an application credential\n%s", auth.URL, source, storeHint("openstack"))
	}
	auth.Region = cmp.Or(settings.Region, e["region_name"])
	auth.Interface, auth.entry = strings.TrimSuffix(cmp.Or(e["interface"], "public"), "URL"), e
	if settings.CAFile != "" {
		e["cacert"], e["verify"], e["insecure"] = settings.CAFile, "", ""
		if !filepath.IsAbs(settings.CAFile) {
			e["cacert"] = filepath.Join(dir, settings.CAFile)
		}
	}
	if err := auth.loadTLS(e); err != nil {
		return Auth{}, err
	}
	return auth, nil
}

func (a *Auth) loadTLS(e entry) (err error) {
	a.Insecure = e.insecure()
	a.tls = &tls.Config{InsecureSkipVerify: a.Insecure, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if path := expandHome(e["cacert"]); path != "" {
		a.tls.RootCAs = x509.NewCertPool()
		if a.CA, err = os.ReadFile(path); err == nil && !a.tls.RootCAs.AppendCertsFromPEM(a.CA) {
			err = fmt.Errorf("%s holds no PEM certificate", path)
		}
		if err != nil {
			return hint.With(fmt.Errorf("read the cloud's CA: %w", err), "correct openstack.ca_file, cacert in clouds.yaml, or OS_CACERT")
		}
	}
	if e["cert"] != "" {
		pair, err := tls.LoadX509KeyPair(expandHome(e["cert"]), expandHome(cmp.Or(e["key"], e["cert"])))
		if err != nil {
			return hint.With(fmt.Errorf("read the client certificate: %w", err), "correct cert and key in clouds.yaml, or OS_CERT and OS_KEY")
		}
		a.tls.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// keystoneURL gives all spellings of an address one form, or "" if it is none.
func keystoneURL(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.User != nil {
		return ""
	}
	port, ok := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	if !ok {
		return ""
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/v3")
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), port) + path + "/v3"
}

func storedCredential(credentials provider.Credentials, key string) (clouds.AuthInfo, error) {
	id := strings.TrimSpace(credentials(key + ".application_credential_id"))
	secret := strings.TrimSpace(credentials(key + ".application_credential_secret"))
	if (id == "") != (secret == "") {
		return clouds.AuthInfo{}, fmt.Errorf("read %s in the secrets: it has only half of an application credential\n%s", key, storeHint(key))
	}
	return clouds.AuthInfo{ApplicationCredentialID: id, ApplicationCredentialSecret: secret}, nil
}

func (a Auth) withStored(credential clouds.AuthInfo, key string) Auth {
	a.Credential, a.SecretsKey, a.Source = credential, key, "the credential "+key+" of the secrets"
	return a
}

func (a Auth) withNamedCredential(credentials provider.Credentials, key string) (Auth, error) {
	stored, err := storedCredential(credentials, key)
	if err == nil && stored == (clouds.AuthInfo{}) {
		err = fmt.Errorf("credentials: the credentials file has no entry %s\n%s", key, storeHint(key))
	}
	return a.withStored(stored, key), err
}

func storeHint(key string) string {
	return fmt.Sprintf("hint: run `openstack application credential create NAME`, and store it with `kubectl pools secrets set %[1]s.application_credential_id` "+
		"and `kubectl pools secrets set %[1]s.application_credential_secret`", key)
}

func (a Auth) hint() string {
	if a.SecretsKey != "" {
		return strings.Replace(storeHint(a.SecretsKey), "hint: ", "hint: if the address is right, it is wrong, deleted or expired; ", 1)
	}
	return "hint: check the address, user, domain, project and password; `openstack token issue` tries the same"
}

// options picks one way to name each thing: openrc files give several, and gophercloud refuses that.
func (a Auth) options() *gophercloud.AuthOptions {
	c := a.Credential
	o := &gophercloud.AuthOptions{Scope: &gophercloud.AuthScope{}}
	if c.ApplicationCredentialID != "" {
		o.ApplicationCredentialID, o.ApplicationCredentialSecret = c.ApplicationCredentialID, c.ApplicationCredentialSecret
		return o
	}
	domain := func(id, name string) (string, string) {
		if id == "" && name == "" {
			id, name = c.DomainID, c.DomainName
		}
		if id == "" && name != "" {
			return "", name
		}
		return cmp.Or(id, c.DefaultDomain, "default"), ""
	}
	switch {
	case c.Password == "" && c.ApplicationCredentialName == "":
		o.TokenID = c.Token
	case c.UserID != "":
		o.UserID = c.UserID
	default:
		o.Username = c.Username
		o.DomainID, o.DomainName = domain(c.UserDomainID, c.UserDomainName)
	}
	if c.ApplicationCredentialName != "" {
		o.ApplicationCredentialName, o.ApplicationCredentialSecret = c.ApplicationCredentialName, c.ApplicationCredentialSecret
		return o
	}
	o.Password = c.Password
	switch {
	case c.TrustID != "":
		o.Scope.TrustID = c.TrustID
	case c.ProjectID != "":
		o.Scope.ProjectID = c.ProjectID
	case c.ProjectName != "":
		o.Scope.ProjectName = c.ProjectName
		o.Scope.DomainID, o.Scope.DomainName = domain(c.ProjectDomainID, c.ProjectDomainName)
	}
	return o
}

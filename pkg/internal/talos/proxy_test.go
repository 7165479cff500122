package talos

import (
	"bytes"
	"strings"
	"testing"
)

func behindProxy(name string, credentials map[string]string) *fixture {
	f := newFixture("gpu")
	f.node.Pool.Proxy, f.Credentials = name, credentials
	return f
}

func TestProxyIsTheEnvironment(t *testing.T) {
	f := behindProxy("office", map[string]string{
		"proxies.office.https_proxy": "http://me:hunter2@proxy.example:3128\n", "proxies.office.no_proxy.0": "a.example", "proxies.office.no_proxy.1": "b.example",
		"proxies.office2.http_proxy": "http://other.example",
	})
	expectEqual(t, f.config(t).Machine().Env(), map[string]string{
		"https_proxy": "http://me:hunter2@proxy.example:3128",
		"no_proxy":    "localhost,127.0.0.1,192.0.2.0/24,10.244.0.0/16,10.96.0.0/12,.svc,.cluster.local,a.example,b.example",
	})
	alone, err := Redact(f.text(t))
	check(t, err)
	_, paired, err := RedactPair(nil, f.text(t), nil)
	check(t, err)
	if both := append(alone, paired...); bytes.Contains(both, []byte("hunter2")) || bytes.Contains(both, []byte("a.example")) {
		t.Errorf("a redacted config shows the proxy:\n%s", both)
	}
}

func TestTheMetadataServiceIsAskedDirectly(t *testing.T) {
	f := behindProxy("office", map[string]string{"proxies.office.http_proxy": "http://proxy.example"})
	f.Platform.MetadataService = true
	expectEqual(t, f.config(t).Machine().Env()["no_proxy"], "localhost,127.0.0.1,192.0.2.0/24,10.244.0.0/16,10.96.0.0/12,.svc,.cluster.local,169.254.169.254")
}

func TestWithoutCredentialsOnlyTheProxysNameCounts(t *testing.T) {
	hashes := map[string]bool{}
	for _, name := range []string{"", "office", "home"} {
		f := behindProxy(name, nil)
		check(t, f.CheckProxies())
		hashes[Hash(f.text(t))] = true
	}
	expectEqual(t, len(hashes), 3)
}

func TestBadProxyEntries(t *testing.T) {
	for want, credentials := range map[string]map[string]string{
		"neither proxies.office.https_proxy nor proxies.office.http_proxy": {},
		"secrets set proxies.office.https_proxy":                           {"proxies.office.no_proxy": "hunter2"},
		"proxies.office.htps_proxy, which is not a proxy setting":          {"proxies.office.htps_proxy": "http://hunter2"},
		"proxies.office.http_proxy is not the URL of a proxy":              {"proxies.office.http_proxy": "http://me:hunter2 @proxy.example"},
	} {
		f := behindProxy("office", credentials)
		_, rendering := f.try()
		for _, err := range []error{f.CheckProxies(), rendering} {
			expectError(t, err, "pool gpu", want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error holds a value: %v", err)
			}
		}
	}
}

package cmd

import (
	"regexp"
	"strings"
	"testing"
)

func TestKeyWarning(t *testing.T) {
	for key, want := range map[string]string{
		"proxmox.token_secret":       "",
		"credentials.ml.token_id":    "",
		"proxies.office.no_proxy.2":  "",
		"proxmox.tokensecret":        "did you mean proxmox.token_secret?",
		"credential.ml.token_id":     "did you mean credentials.ml.token_id?",
		"proxies.office.HTTPS_PROXY": "did you mean proxies.office.https_proxy?",
		"grafana.password":           "nothing reads it\n",
	} {
		if got := keyWarning(key); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestManualsKeysGetNoWarning(t *testing.T) {
	set := regexp.MustCompile(`secrets set (\w+\.[\w.]+\w)`)
	for _, page := range manualPages(t) {
		for _, match := range set.FindAllStringSubmatch(readPage(t, page), -1) {
			if warning := keyWarning(match[1]); warning != "" && !strings.Contains(readPage(t, page), "${secret:"+match[1]+"}") {
				t.Errorf("%s: %s", page, warning)
			}
		}
	}
}

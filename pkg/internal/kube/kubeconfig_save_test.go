package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestSaveKeepsEachEntryInItsFile(t *testing.T) {
	dir := t.TempDir()
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	write := func(path, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(first, "clusters: [{name: other, cluster: {certificate-authority: ca.pem}}]\n")
	write(second, "current-context: old\ncontexts: [{name: old, context: {}}]\nusers: [{name: me, user: {token: old}}]\n")
	access := &clientcmd.ClientConfigLoadingRules{Precedence: []string{first, second}}
	before, err := access.GetStartingConfig()
	if err != nil {
		t.Fatal(err)
	}
	after := before.DeepCopy()
	after.AuthInfos["me"].Token, after.CurrentContext = "new", ""
	after.Contexts = map[string]*clientcmdapi.Context{"added": {}}
	// Another program writes meanwhile.
	write(first, "clusters: [{name: other, cluster: {certificate-authority: ca.pem}}, {name: late, cluster: {}}]\n")
	if err := save(access, before, after); err != nil {
		t.Fatal(err)
	}

	one, two := clientcmd.GetConfigFromFileOrDie(first), clientcmd.GetConfigFromFileOrDie(second)
	if one.Contexts["added"] == nil || one.Clusters["late"] == nil || one.Clusters["other"].CertificateAuthority != "ca.pem" || len(one.AuthInfos) > 0 {
		t.Errorf("the first file has %+v", one)
	}
	if two.AuthInfos["me"].Token != "new" || two.CurrentContext != "" || len(two.Contexts)+len(two.Clusters) > 0 {
		t.Errorf("the second file has %+v", two)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the folder has %v", entries)
	}
}

func TestARenewedTokenReplacesTheFileWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte(`current-context: c
contexts: [{name: c, context: {cluster: c, user: me}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: me, user: {auth-provider: {name: oidc, config: {id-token: old}}}}]
`), 0o600); err != nil {
		t.Fatal(err)
	}
	old, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	config, err := SavingTokens(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}, &clientcmd.ConfigOverrides{})).ClientConfig()
	if err != nil {
		t.Fatal(err)
	}
	if err := config.AuthConfigPersister.Persist(map[string]string{"id-token": "renewed"}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	if now, _ := os.Stat(path); os.SameFile(old, now) || !strings.Contains(string(text), "renewed") {
		t.Errorf("the file was written in place, or not at all:\n%s", text)
	}
}

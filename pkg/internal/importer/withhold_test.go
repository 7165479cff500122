package importer

import (
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

func TestPatchesWithSecretsAreWithheld(t *testing.T) {
	for patch, secret := range map[string]bool{
		`machine: {token: abc}`:                                               true,
		`machine: {ca: {crt: YQ==, key: Yg==}}`:                               true,
		`cluster: {serviceAccount: {key: Yg==}}`:                              true,
		`cluster: {secretboxEncryptionSecret: Yg==}`:                          true,
		`machine: {registries: {config: {r.example: {auth: {password: x}}}}}`: true,
		`machine: {env: {https_proxy: "http://me:pw@proxy.example"}}`:         true,
		`{kind: ExtensionServiceConfig, environment: [TS_AUTHKEY=abcdefgh]}`:  true,
		`[{op: add, path: /machine/ca, value: {key: Yg==}}]`:                  true,
		`cluster: {inlineManifests: [{contents: "{kind: Secret}"}]}`:          true,
		`machine: {files: [{content: "login the-credential"}]}`:               true,
		`machine: {pods: [{env: [{name: DB_PASSWORD, value: abc}]}]}`:         true,
		`machine: {files: [{path: /var/etc/token, content: abc}]}`:            true,
		`machine: {files: [{content: "PASSWORD=abc"}]}`:                       true,
		`machine: {env: {REPO: "https://abc@git.example/a"}}`:                 true,
		`cluster: {aggregator: {crt: YQ==, key: Yg==}}`:                       true,
		`machine: {env: {REPO: "ssh://git@git.example/a"}}`:                   false,
		`machine: {kubelet: {extraArgs: {max-pods: "200"}}}`:                  false,
		`machine: {env: {A: "ENC[AES256_GCM,data:YQ==,type:str]"}}`:           true,
		`machine: {ca: {crt: YQ==}}`:                                          false,
		`{taints: [{key: gpu}], automountServiceAccountToken: false}`:         false,
		`machine: {registries: {mirrors: {a: {endpoints: ["http://r:50"]}}}}`: false,
	} {
		documents, err := config.ReadYAML("patch", []byte(patch))
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range []any{patch, documents[0]} {
			d := convert.NewDraft()
			d.Append(form, "workers", "a", "config_patches")
			withholdSecrets(d, []string{"the-credential"})
			text, err := d.Text()
			if err != nil || strings.Contains(string(text), "- "+config.Placeholder) != secret || (len(d.Notes) == 1) != secret {
				t.Errorf("%s as %T gives %s%v %v", patch, form, text, d.Notes, err)
			}
		}
	}
}

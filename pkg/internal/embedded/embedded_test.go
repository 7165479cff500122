package embedded

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"${secret:a.b}":            "<a.b>",
		"x${secret:a}${secret:b}y": "x<a><b>y",
		"$HOME ${PATH} $$ $":       "$HOME ${PATH} $$ $",
		"$${secret:a}":             "${secret:a}",
		"$$${secret:a}":            "$<a>",
		"{secret:a} ${secret:a":    "{secret:a} ${secret:a",
	} {
		if got := expand(text, func(key string) string { return "<" + key + ">" }); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestAnyValueStaysText(t *testing.T) {
	const patch = "plain: ${secret:k} # ${secret:comment}\nquoted: 'a ${secret:k}'\nblock: |\n  ${secret:k}\nother: 7\n" +
		"cluster:\n  inlineManifests:\n    - contents: |\n        password: ${secret:k}\n"
	awkward := rapid.SampledFrom([]string{`zq81: "x" #y $HOME`, "${secret:other}", "0123", "null", "a\n---\nb: c\n", " \t", "*x", "$$"})
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.OneOf(awkward, rapid.String()).Draw(t, "value")
		filled, err := Fill(patch, map[string]string{"k": value})
		var got struct {
			Plain, Quoted, Block, Other any
			Cluster                     struct {
				InlineManifests []struct{ Contents string } `yaml:"inlineManifests"`
			}
		}
		var manifest struct{ Password any }
		if err := errors.Join(err, yaml.Unmarshal([]byte(filled), &got)); err != nil {
			t.Fatal(err)
		}
		err = yaml.Unmarshal([]byte(got.Cluster.InlineManifests[0].Contents), &manifest)
		if err != nil || got.Plain != value || got.Quoted != "a "+value || got.Block != value+"\n" || got.Other != 7 || manifest.Password != value {
			t.Fatalf("got %#v and %#v (%v)", got, manifest, err)
		}
	})
}

func TestAMissingKeyNamesItsCommand(t *testing.T) {
	_, patch := Fill("a: ${secret:db.password}", nil)
	_, object := FillObject(map[string]any{"a": []any{"${secret:db.password}"}}, nil)
	for _, err := range []error{patch, object} {
		if err == nil || !strings.Contains(err.Error(), "secrets set db.password") {
			t.Errorf("got %v", err)
		}
	}
}

const sealed = "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]"

func TestLeaks(t *testing.T) {
	key := "-----BEGIN EC PRIVATE" + " KEY-----\n" + strings.Repeat("QUJD", 16) + "\n"
	const secret, registry = "kind: Secret\nstringData:\n", "machine:\n  registries:\n    config:\n      r.example:\n        auth:\n          password: "
	for _, tt := range []struct {
		find func(string) []Leak
		text string
		// line is 0 if there is no leak.
		line int
	}{
		{PrivateKeys, "a: b\nc: |\n" + key, 3},
		{PrivateKeys, "a: " + base64.StdEncoding.EncodeToString([]byte(key)), 1},
		{PrivateKeys, "# AGE-SECRET" + "-KEY-1" + strings.Repeat("Q", 58), 1},
		{PrivateKeys, "a: " + base64.StdEncoding.EncodeToString([]byte(strings.Replace(key, "EC PRIVATE KEY", "CERTIFICATE", 1))), 0},
		{InPatch, registry + "x", 6},
		{InPatch, registry + "${secret:a}", 0},
		{InPatch, registry + "$${secret:a}", 6},
		{InPatch, registry + sealed, 0},
		{InPatch, registry + `""`, 0},
		{InPatch, "x: &p hunter2\n" + registry + "*p", 1},
		{InPatch, "a: b\n---\nkind: WireguardConfig\npeers:\n- presharedKey: x", 5},
		{InPatch, "kind: VolumeConfig\nencryption: {keys: [{static: {passphrase: x}}]}", 2},
		{InPatch, "kind: SideroLinkConfig\napiUrl: https://a.example/?jointoken=x", 2},
		{InPatch, "- op: add\n  path: /machine/registries/config/r/auth/password\n  value: x", 3},
		{InPatch, "cluster:\n  inlineManifests:\n  - contents: |\n      kind: Secret\n      data: {a: eA==}", 5},
		{InManifest, secret + "  user: x", 3},
		{InManifest, "kind: List\nitems:\n- {kind: Secret, data: {a: eA==}}", 3},
		{InManifest, secret + "  user: x\n  password: ${secret:a}", 0},
		{InManifest, secret + "  token: x\n  password: " + sealed, 3},
		{InManifest, secret + "  DATABASE_URL: postgres://a:b@c\n  password: ${secret:a}", 3},
		{InAnyFile, "workers:\n  a:\n    config_patches:\n    - machine: {token: x}", 4},
		{InAnyFile, "talos:\n  config_patches:\n  - |\n    machine: {token: x}", 4},
		{InManifest, "kind: ConfigMap\ndata: {password: x}", 0},
	} {
		leaks := tt.find(tt.text)
		if len(leaks) != min(tt.line, 1) || len(leaks) == 1 && leaks[0].Line != tt.line {
			t.Errorf("%s\nhas %v, want one in line %d", tt.text, leaks, tt.line)
		}
	}
}

func TestAConfigIsMaskedByPlace(t *testing.T) {
	places := PlacesIn("machine: {env: {A: '${secret:a}'}}\n---\nkind: Other\nlist: ['" + sealed + "']")
	masked, err := places.Mask([]byte("machine: {env: {A: lab, B: lab}}\nlist: [lab]\n---\nkind: Other\nlist: [lab]\n"), strings.ToUpper)
	if want := "machine: {env: {A: LAB, B: lab}}\nlist: [lab]\n---\nkind: Other\nlist: [LAB]\n"; err != nil || string(masked) != want {
		t.Errorf("got %s (%v), want %s", masked, err, want)
	}
}

func TestChangedNamesOnlyTheKeyThatHas(t *testing.T) {
	const patch = "machine: {env: {A: '${secret:a}:${secret:b}', C: '${secret:c}'}}"
	got := Changed(patch, "file", map[string]string{"a": "one", "b": "new", "c": "three"}, []byte("machine: {env: {A: 'one:two', C: three}}"), []byte("machine: {env: {A: 'one:new', C: three}}"))
	if !slices.Equal(got, []string{"b"}) {
		t.Errorf("got %v", got)
	}
}

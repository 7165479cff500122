package secrets

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/getsops/sops/v3/logging"
	"go.yaml.in/yaml/v3"
)

const identity = `cluster:
  id: hidden-id=
  secret: "0123"
secrets:
  bootstraptoken: hidden.token
  empty: ""
certs:
  k8s:
    crt: |
      hidden line one
      hidden line two
    key: "true"
  os: null
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newStore returns an empty cluster directory in a repository, for a user with no keys.
func newStore(t *testing.T) Store {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", filepath.Join(home, "config"))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SOPS_") {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	root := filepath.Join(t.TempDir(), "repo")
	return Store{Dir: filepath.Join(root, "prod"), Root: root}
}

func newCluster(t *testing.T) Store {
	s := newStore(t)
	initAndWrite(t, s)
	return s
}

func initAndWrite(t *testing.T, s Store) (files map[string][]byte, newKey string) {
	t.Helper()
	files, newKey, err := s.Init([]byte(identity))
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		write(t, s.path(name), string(content))
	}
	return files, newKey
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func set(t *testing.T, s Store, key, value string) string {
	t.Helper()
	content, err := s.SetCredential(key, value)
	if err != nil {
		t.Fatal(err)
	}
	write(t, s.path(CredentialsFile), string(content))
	return string(content)
}

func runSOPS(t *testing.T, s Store, args ...string) []byte {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs sops; make test-lab runs it")
	}
	program, err := exec.LookPath(must(filepath.Abs("../../../bin/tools/sops")))
	if err != nil {
		if program, err = exec.LookPath("sops"); err != nil {
			t.Fatal("sops is in neither bin/tools nor PATH; run make build")
		}
	}
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = s.Dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("sops %v: %v\n%s", args, err, &stderr)
	}
	return out
}

func wantData(t *testing.T, got []byte, want string) {
	t.Helper()
	var g, w any
	if err := errors.Join(yaml.Unmarshal(got, &g), yaml.Unmarshal([]byte(want), &w)); err != nil || !reflect.DeepEqual(g, w) {
		t.Errorf("got (%v)\n%s\nwant\n%s", err, got, want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want %q", parts)
	}
	for _, part := range append(parts, "\nhint: ") {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q:\n%v", part, err)
		}
	}
	if strings.Contains(err.Error(), "hidden") || strings.Contains(err.Error(), "AGE-SECRET") {
		t.Errorf("error shows a secret:\n%v", err)
	}
}

func TestInitMakesAKeyAndFilesThatSOPSOpens(t *testing.T) {
	s := newStore(t)
	files, newKey, err := s.Init([]byte(identity))
	if err != nil || len(files) != 2 {
		t.Fatalf("Init() = %d files, %v", len(files), err)
	}
	if _, err := os.Stat(s.Dir); err == nil {
		t.Error("Init wrote into the cluster directory")
	}
	if want := filepath.Join(os.Getenv("XDG_CONFIG_HOME"), "sops/age/keys.txt"); newKey != want || must(os.Stat(newKey)).Mode().Perm() != 0o600 {
		t.Errorf("key at %s; want %s with mode 0600", newKey, want)
	}
	for name, content := range files {
		if bytes.Contains(content, []byte("hidden")) {
			t.Errorf("%s is in clear:\n%s", name, content)
		}
		write(t, s.path(name), string(content))
	}
	wantData(t, runSOPS(t, s, "decrypt", TalosFile), identity)
	wantData(t, must(s.Decrypt(TalosFile)), identity)

	write(t, s.path(TalosFile), strings.ReplaceAll(string(files[TalosFile]), "\n", "\r\n"))
	wantData(t, must(s.Decrypt(TalosFile)), identity)

	_, _, err = s.Init([]byte(identity))
	wantError(t, err, "already holds")
}

func TestInitUsesTheKeyThatTheUserHas(t *testing.T) {
	key := must(age.GenerateX25519Identity())
	for name, give := range map[string]func(*testing.T){
		"variable": func(t *testing.T) { t.Setenv("SOPS_AGE_KEY", key.String()) },
		"usual":    func(t *testing.T) { write(t, defaultKeyFile(), "# mine\r\n"+key.String()+"\r\n") },
		"named": func(t *testing.T) {
			t.Setenv("SOPS_AGE_KEY_FILE", filepath.Join(t.TempDir(), "key"))
			write(t, os.Getenv("SOPS_AGE_KEY_FILE"), key.String())
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			give(t)
			if files, newKey := initAndWrite(t, s); newKey != "" || !bytes.Contains(files[ConfigFile], []byte(key.Recipient().String())) {
				t.Errorf("new key %q, and config\n%s", newKey, files[ConfigFile])
			}
		})
	}
}

func TestInitWritesTheNamedKeyFileButNeverOverIt(t *testing.T) {
	s := newStore(t)
	path := filepath.Join(t.TempDir(), "new", "key")
	t.Setenv("SOPS_AGE_KEY_FILE", path)
	if _, newKey, err := s.Init([]byte(identity)); err != nil || newKey != path {
		t.Fatalf("Init() = %q, %v", newKey, err)
	}
	write(t, path, "AGE-PLUGIN-YUBIKEY-hidden")
	_, _, err := s.Init([]byte(identity))
	wantError(t, err, path, "no plain age key")
	if string(must(os.ReadFile(path))) != "AGE-PLUGIN-YUBIKEY-hidden" {
		t.Error("the key file was overwritten")
	}
}

func TestInitUnderAnExistingConfig(t *testing.T) {
	mine, theirs := must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity())
	rule := func(key *age.X25519Identity, more string) string {
		return "creation_rules:\n- age: " + key.Recipient().String() + "\n  " + more
	}
	for _, tt := range []struct {
		name, dir, config string
		ownConfig         bool
		refusal           string
	}{
		{name: "the repository's rule governs", dir: "..", config: rule(mine, `path_regex: ^prod/secrets/`)},
		{name: "a rule for Kubernetes Secrets leaves nothing in clear", dir: "..", config: rule(mine, "encrypted_regex: ^data$")},
		{name: "a rule for other files does not govern", dir: "..", config: rule(theirs, "path_regex: ^apps/"), ownConfig: true},
		{name: "a config outside the repository is not seen", dir: "../..", config: rule(theirs, ""), ownConfig: true},
		{name: "the directory's own config gets a rule", dir: ".", config: rule(theirs, "path_regex: ^apps/"), ownConfig: true},
		{name: "a config with no rules gets one", dir: ".", config: "stores: {}", ownConfig: true},
		{name: "a config on one line is not rewritten", dir: ".", config: "creation_rules: [{path_regex: ^apps/}]", refusal: "no creation rule"},
		{name: "a rule that names nobody is not passed by", dir: ".", config: "creation_rules:\n- path_regex: secrets", refusal: "no creation rule"},
		{name: "no identity that its maker cannot open", dir: "..", config: rule(theirs, ""), refusal: theirs.Recipient().String()},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newStore(t)
			t.Setenv("SOPS_AGE_KEY", mine.String())
			write(t, filepath.Join(s.Dir, tt.dir, ConfigFile), tt.config)
			if tt.refusal != "" {
				_, _, err := s.Init([]byte(identity))
				wantError(t, err, tt.refusal)
				return
			}
			files, _ := initAndWrite(t, s)
			if _, own := files[ConfigFile]; own != tt.ownConfig {
				t.Errorf("own config = %v", own)
			}
			if both := string(files[TalosFile]) + set(t, s, "a", "hidden"); strings.Contains(both, "hidden") {
				t.Errorf("in clear:\n%s", both)
			}
		})
	}
}

func TestInitRefusesABadIdentityBeforeMakingAKey(t *testing.T) {
	s := newStore(t)
	for _, bad := range []string{"", "hidden", "a: [hidden", "a: b\nsops: {}"} {
		_, _, err := s.Init([]byte(bad))
		wantError(t, err, "talosctl gen secrets")
	}
	if _, err := os.Stat(defaultKeyFile()); err == nil {
		t.Error("a key was made")
	}
}

func TestMissingFileAndKey(t *testing.T) {
	s := newCluster(t)
	if _, err := s.Decrypt(CredentialsFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Decrypt() = %v", err)
	}
	if got, err := s.Credentials(); err != nil || len(got) != 0 {
		t.Errorf("Credentials() = %v, %v", got, err)
	}
	set(t, s, "a", "hidden")
	recipient, _, _ := ensureAgeKey()
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("SOPS_AGE_KEY", must(age.GenerateX25519Identity()).String())
	t.Setenv("SOPS_AGE_KEY_FILE", filepath.Join(t.TempDir(), "gone"))
	_, err := s.Decrypt(TalosFile)
	wantError(t, err, recipient, defaultKeyFile(), "gone (not found)")
	_, err = s.Credentials()
	wantError(t, err, recipient)
	_, err = s.SetCredential("b", "hidden")
	wantError(t, err, recipient)
}

func TestTamperedFile(t *testing.T) {
	s := newCluster(t)
	good := string(must(os.ReadFile(s.path(TalosFile))))
	for _, tt := range []struct{ name, content, want string }{
		{"value removed", strings.Replace(good, "    bootstraptoken:", "#", 1), "integrity"},
		{"key renamed", strings.Replace(good, "bootstraptoken", "token", 1), "integrity"},
		{"value added in clear", "extra: hidden\n" + good, "integrity"},
		{"decrypted", identity, "not encrypted"},
		{"merge conflict", "<<<<<<< hidden\n" + good, "well-formed"},
		{"empty", "", "not encrypted"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			write(t, s.path(TalosFile), tt.content)
			_, err := s.Decrypt(TalosFile)
			wantError(t, err, TalosFile, tt.want)
		})
	}
}

func TestSOPSAndWeEditTheSameFile(t *testing.T) {
	s := newCluster(t)
	write(t, s.path(CredentialsFile), "# note\nproxmox:\n  port: 8006 # why\nhosts:\n  # first\n  - a\n")
	runSOPS(t, s, "encrypt", "--in-place", CredentialsFile)
	set(t, s, "proxmox.token_id", "ours")
	runSOPS(t, s, "set", CredentialsFile, `["proxmox"]["token_secret"]`, `"theirs"`)
	want := map[string]string{"proxmox.port": "8006", "proxmox.token_id": "ours", "proxmox.token_secret": "theirs", "hosts.0": "a"}
	if got := must(s.Credentials()); !maps.Equal(got, want) {
		t.Errorf("Credentials() = %v", got)
	}
	if plain := runSOPS(t, s, "decrypt", CredentialsFile); !bytes.Contains(plain, []byte("# note")) {
		t.Errorf("comment lost:\n%s", plain)
	}

	before := strings.Split(string(must(os.ReadFile(s.path(CredentialsFile)))), "\n")
	for line := range strings.SplitSeq(set(t, s, "proxmox.token_id", "new"), "\n") {
		key, _, _ := strings.Cut(strings.TrimSpace(line), ":")
		if !slices.Contains(before, line) && !slices.Contains([]string{"token_id", "mac", "lastmodified"}, key) {
			t.Errorf("needless change: %s", line)
		}
	}
	if content, err := s.SetCredential("proxmox.token_id", "new"); content != nil || err != nil {
		t.Errorf("same value gives %q, %v", content, err)
	}
	for key, want := range map[string]string{
		"proxmox":         "displace",
		"proxmox.port.x":  "displace",
		"hosts.0":         "displace",
		"a_unencrypted":   "in clear",
		"token_id=hidden": "joined by dots",
		"a..b":            "joined by dots",
		"sops.mac":        "joined by dots",
	} {
		_, err := s.SetCredential(key, "hidden")
		wantError(t, err, want)
	}
}

func TestValuesStayStrings(t *testing.T) {
	s := newCluster(t)
	want := map[string]string{}
	for i, value := range []string{"0123", "true", "null", "1e3", "2026-01-01", "", " a: b #c ", "one\ntwo\n", "root@pam!x", "ü{[", "ENC[x]"} {
		key := string(rune('a' + i))
		want[key] = value
		set(t, s, key, value)
	}
	if got := must(s.Credentials()); !maps.Equal(got, want) {
		t.Errorf("Credentials() = %q", got)
	}
	wantData(t, runSOPS(t, s, "decrypt", CredentialsFile), string(must(yaml.Marshal(want))))
	runSOPS(t, s, "set", CredentialsFile, `["a"]`, `"edited"`)
	if got := must(s.Credentials())["a"]; got != "edited" {
		t.Errorf("after sops set, a = %q", got)
	}
}

// SOPS warns of a comment in clear, and quotes it.
func TestSOPSLogsNothing(t *testing.T) {
	if dir := os.Getenv("DECRYPT_IN"); dir != "" {
		if logging.Loggers["SOPS"].Out != os.Stderr {
			t.Fatal("SOPS no longer logs to standard error")
		}
		must(Store{Dir: dir}.Decrypt(TalosFile))
		return
	}
	s := newCluster(t)
	write(t, s.path(TalosFile), "# hidden\n"+string(must(os.ReadFile(s.path(TalosFile)))))
	t.Setenv("DECRYPT_IN", s.Dir)
	if out, err := exec.Command(os.Args[0], "-test.run=^TestSOPSLogsNothing$").CombinedOutput(); err != nil || bytes.Contains(out, []byte("hidden")) {
		t.Errorf("%v\n%s", err, out)
	}
}

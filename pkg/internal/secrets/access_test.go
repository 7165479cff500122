package secrets

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHsKLqeplhpW+uObz5dvMgjz1OxfM/XXUB+VHtZ6isGN"

func newRecipient() Recipient {
	return Recipient(must(age.GenerateX25519Identity()).Recipient().String())
}

func TestConfigKeepsItsLayout(t *testing.T) {
	keys := strings.NewReplacer("ONE", string(newRecipient()), "TWO", string(newRecipient()), "NEW", string(newRecipient()), "SSH", sshKey)
	const rules = "creation_rules:\n"
	// An empty result is a refusal. ONE is removed, or SSH where there is one.
	for name, tc := range map[string]struct{ text, added, removed string }{
		"comma string": {rules + "- age: ONE, TWO # team\n", rules + "- age: ONE, TWO,NEW # team\n", rules + "- age: TWO # team\n"},
		"quoted":       {rules + "- age: 'TWO,ONE'", rules + "- age: 'TWO,ONE,NEW'", rules + "- age: 'TWO'"},
		"folded": {rules + "- age: >-\n    TWO,\n    ONE\n\n# end\n",
			rules + "- age: >-\n    TWO,\n    ONE,NEW\n\n# end\n", rules + "- age: >-\n    TWO\n\n# end\n"},
		"flow list": {rules + "- age: [\"ONE\", TWO]\n", rules + "- age: [NEW, \"ONE\", TWO]\n", rules + "- age: [TWO]\n"},
		"list with CRLF": {"creation_rules:\r\n\r\n  # équipe\r\n  - age:\r\n    - ONE # laptop\r\n    # ci\r\n    - TWO",
			"creation_rules:\r\n\r\n  # équipe\r\n  - age:\r\n    - ONE # laptop\r\n    # ci\r\n    - TWO\r\n    - NEW\r\n",
			"creation_rules:\r\n\r\n  # équipe\r\n  - age:\r\n    # ci\r\n    - TWO"},
		"anchors": {"keys:\n- &a ONE\n- &b TWO\n" + rules + "- key_groups:\n  - age:\n    - *a\n    - *b\n",
			"keys:\n- &a ONE\n- &b TWO\n" + rules + "- key_groups:\n  - age:\n    - *a\n    - *b\n    - NEW\n",
			"keys:\n- &a ONE\n- &b TWO\n" + rules + "- key_groups:\n  - age:\n    - *b\n"},
		"aliased list": {"team: &t [ONE, TWO]\n" + rules + "- age: *t\n", "team: &t [NEW, ONE, TWO]\n" + rules + "- age: *t\n", "team: &t [TWO]\n" + rules + "- age: *t\n"},
		"other rules": {rules + "- {path_regex: ^dev/, age: ONE}\n- path_regex: ^prod/\n  age: ONE,TWO\n- age: ONE\n",
			rules + "- {path_regex: ^dev/, age: ONE}\n- path_regex: ^prod/\n  age: ONE,TWO,NEW\n- age: ONE\n",
			rules + "- {path_regex: ^dev/, age: ONE}\n- path_regex: ^prod/\n  age: TWO\n- age: ONE\n"},
		"SSH comment":       {rules + "- age:\n  - SSH me@laptop\n  - TWO\n", rules + "- age:\n  - SSH me@laptop\n  - TWO\n  - NEW\n", rules + "- age:\n  - TWO\n"},
		"PGP alone":         {rules + "- pgp: ABCD\n", rules + "- age: [NEW]\n  pgp: ABCD\n", rules + "- pgp: ABCD\n"},
		"beside PGP":        {rules + "- pgp: ABCD\n  age: ONE\n", rules + "- pgp: ABCD\n  age: ONE,NEW\n", rules + "- pgp: ABCD\n  age: \n"},
		"last":              {rules + "- age: ONE\n", rules + "- age: ONE,NEW\n", ""},
		"two groups":        {rules + "- key_groups:\n  - age: [ONE, TWO]\n  - age: [TWO, ONE]\n", "", rules + "- key_groups:\n  - age: [TWO]\n  - age: [TWO]\n"},
		"anchor used again": {rules + "- age:\n  - &a ONE\n  - TWO\n- age: *a\n", rules + "- age:\n  - &a ONE\n  - TWO\n  - NEW\n- age: *a\n", ""},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(edit func(*configText, string, Recipient) error, key, want string) {
				c := &configText{below: "prod", text: keys.Replace(tc.text)}
				if err := edit(c, TalosFile, Recipient(keys.Replace(key))); want == "" {
					wantError(t, err)
				} else if err != nil || c.text != keys.Replace(want) {
					t.Errorf("got (%v)\n%s\nwant\n%s", err, c.text, keys.Replace(want))
				}
			}
			check((*configText).add, "NEW", tc.added)
			leaving := "ONE"
			if strings.Contains(tc.text, "SSH") {
				leaving = "SSH"
			}
			check((*configText).remove, leaving, tc.removed)
		})
	}
}

func TestRemovingAndRotatingRenewTheDataKey(t *testing.T) {
	s := newCluster(t)
	dataKey := func(c Change) string {
		for name, content := range c.Files {
			write(t, s.path(name), string(content))
		}
		return string(must(s.open(TalosFile)).dataKey)
	}
	first := dataKey(must(s.AddRecipient(sshKey)))
	second := dataKey(must(s.RemoveRecipient(sshKey, false)))
	if third := dataKey(must(s.Rotate(false))); first == second || second == third {
		t.Error("a data key was kept")
	}
	wantData(t, runSOPS(t, s, "decrypt", TalosFile), identity)
}

func TestAddingKeepsKeysOfOtherTypes(t *testing.T) {
	s := newCluster(t)
	pgp := "sops:\n    pgp:\n        - created_at: \"2024-01-01T00:00:00Z\"\n          enc: opaque\n          fp: ABCD\n"
	write(t, s.path(TalosFile), strings.Replace(string(must(os.ReadFile(s.path(TalosFile)))), "sops:\n", pgp, 1))
	if _, err := s.AddRecipient(newRecipient()); err == nil || !strings.Contains(err.Error(), "does not name: ABCD") {
		t.Errorf("with a key that the rule lacks: %v", err)
	}
	write(t, s.path(ConfigFile), strings.Replace(string(must(os.ReadFile(s.path(ConfigFile)))), "- age:", "- pgp: [ABCD]\n        age:", 1))
	if got := string(must(s.AddRecipient(newRecipient())).Files[TalosFile]); !strings.Contains(got, "enc: opaque") {
		t.Errorf("the PGP key is gone:\n%s", got)
	}
}

// A revert brings back a file with a recipient who has left.
func TestNothingIsEncryptedForAnUnnamedRecipient(t *testing.T) {
	s, leaver := newCluster(t), newRecipient()
	write(t, s.path(CredentialsFile), string(must(s.SetCredential("a", "hidden"))))
	for name, content := range must(s.AddRecipient(leaver)).Files {
		if name != ConfigFile {
			write(t, s.path(name), string(content))
		}
	}
	_, set := s.SetCredential("a", "other")
	_, added := s.AddRecipient(newRecipient())
	_, rotated := s.SetIdentity([]byte(identity), "")
	for _, err := range []error{set, added, rotated} {
		if err == nil || !strings.Contains(err.Error(), string(leaver)) {
			t.Errorf("got %v, want a refusal that names the recipient", err)
		}
	}
	var backup bytes.Buffer
	if err := must(s.SealBackup(&backup, []byte("key"), BackupLabel{})).Close(); err != nil || bytes.Count(backup.Bytes(), []byte("-> X25519")) != 1 {
		t.Errorf("the backup is not for the one named recipient (%v)", err)
	}
	if files := must(s.SetIdentity([]byte(identity), leaver)).Files; slices.Contains(RecipientsIn(files[CredentialsFile]), leaver) || len(files) != 2 {
		t.Errorf("offboarding them changes %d files, or leaves them in", len(files))
	}
}

func TestParseRecipient(t *testing.T) {
	if got, err := ParseRecipient(" " + sshKey + " me, at home\r\n"); got != sshKey {
		t.Errorf("got %q, %v", got, err)
	}
	private, public := must(age.GenerateX25519Identity()).String(), string(newRecipient())
	for _, text := range []string{"", "hidden", "ssh-rsa hidden", private, sshKey + " " + private, sshKey + "\n" + sshKey, public + "," + public, public + " " + public} {
		_, err := ParseRecipient(text)
		wantError(t, err)
	}
}

func TestEdit(t *testing.T) {
	for name, tc := range map[string]struct{ edited, teammate, want, refusal string }{
		"text stays text":    {edited: "\ufeffa:\r\n  x: 0123 # note\r\n  y: 1e3\r\n  z: 8080\r\n", want: "a: {x: '0123', y: '1e3', z: 8080}"},
		"only layout":        {edited: "a: {x: hidden}"},
		"everything removed": {edited: "{}", want: "{}"},
		"merged":             {edited: "a: {y: mine}", teammate: "a.z", want: "a: {y: mine, z: theirs}"},
		"both changed":       {edited: "a: {x: mine}", teammate: "a.x", refusal: "someone else changed a.x"},
		"removed and added":  {edited: "b: mine", teammate: "a.z", refusal: "someone else changed a "},
		"invalid":            {edited: "a: b\nc: [hidden", refusal: "near line"},
		"no mapping":         {edited: "hidden", refusal: "not a valid YAML mapping"},
		"unknown alias":      {edited: "a: *hidden", refusal: "not a valid YAML mapping"},
		"twice":              {edited: "a: hidden\na: hidden", refusal: "not a valid YAML mapping"},
		"emptied":            {edited: "\n", refusal: "empty"},
		"only a comment":     {edited: "# hidden\n", refusal: "empty"},
		"two documents":      {edited: "a: b\n---\nc: d", refusal: "second YAML document"},
		"in clear":           {edited: "a_unencrypted: hidden", refusal: "in clear"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t)
			set(t, s, "a.x", "hidden")
			scratch := must(s.NewScratch(func(...string) {}))
			defer func() { _ = scratch.Close() }()
			if !filepath.IsAbs(scratch.Path) || strings.HasPrefix(scratch.Path, s.Root) {
				t.Errorf("the copy is in %s", scratch.Path)
			}
			write(t, scratch.Path, tc.edited)
			if tc.teammate != "" {
				set(t, s, tc.teammate, "theirs")
			}
			var content []byte
			edit, err := scratch.Read()
			if err == nil {
				content, err = s.ApplyEdit(edit)
			}
			switch {
			case tc.refusal != "":
				wantError(t, err, tc.refusal)
			case err != nil || (content == nil) != (tc.want == ""):
				t.Fatalf("got %v\n%s", err, content)
			case content != nil:
				write(t, s.path(CredentialsFile), string(content))
				wantData(t, runSOPS(t, s, "decrypt", CredentialsFile), tc.want)
			}
		})
	}
}

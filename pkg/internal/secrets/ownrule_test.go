package secrets

import (
	"strings"
	"testing"

	"filippo.io/age"
)

func TestARuleIsAddedLastAndTheRestIsKept(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "creation_rules:\n  - new\n",
		"creation_rules:":        "creation_rules:\n  - new\n",
		"# ours\nstores: {}":     "# ours\nstores: {}\ncreation_rules:\n  - new\n",
		"creation_rules:\r\n- a": "creation_rules:\r\n- a\r\n- new\r\n",
		"---\ncreation_rules:\n    # apps\n    - age:\n        - a\n\n# layout\nstores: {}\n": "---\ncreation_rules:\n    # apps\n    - age:\n        - a\n    - new\n\n# layout\nstores: {}\n",
	} {
		if got := appendRule(text, "- new"); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestAnAddedRuleLetsNobodyElseIn(t *testing.T) {
	s, theirs := newStore(t), must(age.GenerateX25519Identity()).Recipient().String()
	write(t, s.path(ConfigFile), "creation_rules:\n- path_regex: ^apps/\n  age: "+theirs+"\n")
	files, _ := initAndWrite(t, s)
	if strings.Contains(string(files[TalosFile]), theirs) || s.checkNamed(must(s.open(TalosFile))) != nil {
		t.Errorf("got:\n%s%s", files[ConfigFile], files[TalosFile])
	}
	if got := recipientsOf(must(s.rule("apps/a.sops.yaml")).KeyGroups); len(got) != 1 || string(got[0]) != theirs {
		t.Errorf("apps/ is now for %v", got)
	}
	_, err := s.rule("other/a.sops.yaml")
	wantError(t, err, "no creation rule")
}

func TestAForeignFile(t *testing.T) {
	files, _ := initAndWrite(t, newStore(t))
	if plain := must(DecryptForeign("theirs.yaml", files[TalosFile])); !strings.Contains(string(plain), "hidden.token") {
		t.Errorf("got %s", plain)
	}
	newStore(t)
	_, err := DecryptForeign("theirs.yaml", files[TalosFile])
	if wantError(t, err, "SOPS_AGE_KEY_FILE at"); strings.Contains(err.Error(), "add-recipient") {
		t.Error(err)
	}
}

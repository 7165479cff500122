package hint

import (
	"os/exec"
	"testing"
)

func TestAShellGetsAQuotedWordBack(t *testing.T) {
	for _, word := range []string{"prod", "admin@prod", "my clusters/prod", "it's", "$HOME", "a;b", "~x", "*", "=x", ""} {
		if got, err := exec.Command("sh", "-c", "printf '[%s]' "+Quote(word)).Output(); err != nil || string(got) != "["+word+"]" {
			t.Errorf("%s gives %s, %v; want %q", Quote(word), got, err, word)
		}
	}
}

func TestAim(t *testing.T) {
	commands := []string{"apply", "replace", "talosctl", "secrets rotate", "secrets rotate-identity"}
	aim := Aim{Commands: commands, Directory: "my prod", Elsewhere: "my prod", Kubeconfig: "/k"}
	for text, want := range map[string]string{
		"run kubectl pools apply first, or kubectl pools replace a-01": "run kubectl pools apply -C 'my prod' --kubeconfig /k first, or kubectl pools replace -C 'my prod' --kubeconfig /k a-01",
		"`kubectl pools secrets rotate-identity`":                      "`kubectl pools secrets rotate-identity -C 'my prod' --kubeconfig /k`",
		"kubectl pools talosctl -- etcd members":                       "kubectl pools talosctl -C 'my prod' --kubeconfig /k -- etcd members",
		"run `git pull --rebase origin main`":                          "run `git -C 'my prod' pull --rebase origin main`",
		"with `sops edit a.yaml`":                                      "with `(cd 'my prod' && sops edit a.yaml)`",
		"run kubectl --context c get nodes":                            "run kubectl --kubeconfig /k --context c get nodes",
		"kubectl pools secrets rotate -C other":                        "",
		"kubectl pools apply -C other":                                 "",
		"which kubectl pools did not make; upgrade kubectl pools":      "",
		"run `git init` there, or restore it with git checkout":        "",
	} {
		if want == "" {
			want = text
		}
		if got := aim.Apply(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if got := (Aim{Commands: commands}).Apply(text); got != text {
			t.Errorf("with no flags, %q became %q", text, got)
		}
	}
}

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	hintStart = regexp.MustCompile(`\b(kubectl (pools|--context|--kubeconfig)|talosctl [a-z-]+) |` + "`(git|sops|\\(cd) ")
	// hintWord is a word of a shell, in which quotes may hold anything.
	hintWord = regexp.MustCompile(`^ ?((?:'[^'\n]*'|\\'|[^\s'` + "`" + `;,()"])+)`)
	// proseAfterHint are the words with which a sentence goes on after a command.
	proseAfterHint = strings.Fields("again and by calls finishes first for goes if in lists makes or shows starts takes then to")
)

// hintsIn returns the commands that a text tells its reader to run, as they stand there.
func hintsIn(text string) (found []string) {
	for at := hintStart.FindStringIndex(text); at != nil; at = hintStart.FindStringIndex(text) {
		quoted := text[at[0]] == '`' || strings.HasSuffix(text[:at[0]], "`")
		text = strings.TrimPrefix(text[at[0]:], "`")
		var command string
		if quoted {
			command, text, _ = strings.Cut(text, "`")
		} else {
			for word := hintWord.FindStringSubmatch(text); word != nil && !slices.Contains(proseAfterHint, word[1]); word = hintWord.FindStringSubmatch(text) {
				command, text = command+word[0], text[len(word[0]):]
				if strings.HasSuffix(command, ":") {
					break
				}
			}
		}
		found = append(found, strings.TrimSuffix(command, ":"))
	}
	return found
}

// follow [PATTERN [WORD...]] has a shell run the last command that the plugin has printed, or the last that matches.
// The words are added, for the consent that a person would give at the prompt. With ! it must fail.
func follow(ts *testscript.TestScript, neg bool, args []string) {
	output := &scenarioOf(ts).output
	hints := hintsIn(output.String())
	if len(args) > 0 {
		pattern := regexp.MustCompile(args[0])
		hints, args = slices.DeleteFunc(hints, func(hint string) bool { return !pattern.MatchString(hint) }), args[1:]
	}
	if len(hints) == 0 {
		ts.Fatalf("the plugin has printed no such command")
	}
	command := hints[len(hints)-1]
	ts.Logf("$ %s", command)
	if len(args) > 0 {
		command += ` "$@"`
	}
	err := ts.Exec("sh", append([]string{"-c", command, "sh"}, args...)...)
	output.WriteString(ts.ReadFile("stderr") + ts.ReadFile("stdout"))
	if (err != nil) != neg {
		ts.Fatalf("%s ended with the error %v", command, err)
	}
}

func TestHintsAreTakenAsTheyStand(t *testing.T) {
	const patch = `kubectl --context c patch node a --type merge -p '{"metadata":{"finalizers":null}}'`
	for text, want := range map[string][]string{
		"run kubectl pools apply -C 'a, b' first\nor kubectl pools scale gpu=0; wait": {"kubectl pools apply -C 'a, b'", "kubectl pools scale gpu=0"},
		"pending until kubectl pools apply --reboot: a-01 (see kubectl pools plan)":   {"kubectl pools apply --reboot", "kubectl pools plan"},
		"run `git merge origin/main` or `kubectl pools secrets set to`":               {"git merge origin/main", "kubectl pools secrets set to"},
		"see kubectl pools talosctl -- -n a logs x":                                   {"kubectl pools talosctl -- -n a logs x"},
		"run " + patch + "; then wait":                                                {patch},
	} {
		if got := hintsIn(text); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

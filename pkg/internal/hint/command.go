package hint

import (
	"regexp"
	"slices"
	"strings"
)

var (
	plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)
	// ownCommand takes two words, of which the second may be an argument or prose.
	ownCommand  = regexp.MustCompile(`kubectl pools [a-z-]+(?: [a-z][a-z-]*)?(?: -C\b)?`)
	gitCommand  = regexp.MustCompile("`git [a-z]+")
	sopsCommand = regexp.MustCompile("`(sops (?:edit|encrypt --in-place) [^`]+)`")
)

// Quote returns a word as a shell must be given it.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// An Aim makes the commands in a message reach the cluster that the message is about.
// Pasted as they are, they would act on the one in the current directory.
type Aim struct {
	// Commands are those of ours that act on a cluster, such as "etcd restore".
	Commands []string
	// Directory, Kubeconfig and Context are the values of the flags, where those are needed.
	Directory, Kubeconfig, Context string
	// Elsewhere is the cluster directory, unless that is the current one.
	Elsewhere string
}

func flag(name, value string) string {
	if value == "" {
		return ""
	}
	return " " + name + " " + Quote(value)
}

// Apply puts the flags right after each command's name, since prose does not show where its arguments end.
func (a Aim) Apply(text string) string {
	text = ownCommand.ReplaceAllStringFunc(text, func(found string) string {
		rest := strings.TrimPrefix(found, "kubectl pools ")
		i := slices.IndexFunc(a.Commands, func(name string) bool { return strings.HasPrefix(rest+" ", name+" ") })
		if i < 0 {
			return found
		}
		name := a.Commands[i]
		// It is about another cluster.
		if rest = rest[len(name):]; strings.HasPrefix(rest+" ", " -C ") {
			return found
		}
		return "kubectl pools " + name + flag("-C", a.Directory) + flag("--kubeconfig", a.Kubeconfig) + flag("--context", a.Context) + rest
	})
	text = strings.ReplaceAll(text, "kubectl --context ", "kubectl"+flag("--kubeconfig", a.Kubeconfig)+" --context ")
	if a.Elsewhere == "" {
		return text
	}
	text = gitCommand.ReplaceAllStringFunc(text, func(found string) string {
		if found == "`git init" {
			return found
		}
		return "`git" + flag("-C", a.Elsewhere) + strings.TrimPrefix(found, "`git")
	})
	// SOPS looks for its rules from the current directory up.
	return sopsCommand.ReplaceAllStringFunc(text, func(found string) string {
		return "`(cd " + Quote(a.Elsewhere) + " && " + strings.Trim(found, "`") + ")`"
	})
}

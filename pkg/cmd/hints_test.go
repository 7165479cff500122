package cmd

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A mention is a place where the product's text names the plugin. Rest is what follows the name.
type mention struct {
	where, rest string
	// delimited means that backticks or a line of its own show where the command ends.
	delimited bool
}

// value stands for what is known only at run time.
const value = "VALUE"

var (
	formatVerb = regexp.MustCompile(`%(\[\d\])?[.\d]*[a-z]`)
	endOfProse = regexp.MustCompile(`[;,)"\n]|: |[^.]\.( |$)`)
	proseWord  = regexp.MustCompile(`^[a-z]+$`)
	// notCommands follow the plugin's name where a text only speaks of it.
	notCommands = []string{"did", "cluster"}
	// choices fills in the placeholders that take only certain words.
	choices = strings.NewReplacer("--provider PROVIDER", "--provider proxmox", "completion "+value, "completion bash")
	// literalArguments are the only ones in prose that look like prose.
	literalArguments = []string{"nodes", "controlplane", "proxmox"}
)

// textOf joins a sum of strings.
func textOf(e ast.Expr) (text string, literal bool) {
	switch e := e.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil && e.Kind == token.STRING {
			return formatVerb.ReplaceAllString(text, value), true
		}
	case *ast.BinaryExpr:
		if e.Op == token.ADD {
			left, _ := textOf(e.X)
			right, _ := textOf(e.Y)
			return left + right, true
		}
	}
	return value, false
}

func mentionsIn(where, text string) (found []mention) {
	parts := strings.Split(choices.Replace(text), "kubectl pools ")
	for i, rest := range parts[1:] {
		m := mention{where: where, rest: rest}
		if before := parts[i]; strings.HasSuffix(before, "`") {
			m.rest, _, m.delimited = strings.Cut(rest, "`")
		} else if strings.HasSuffix("\n"+before, "\n  ") {
			m.rest, _, _ = strings.Cut(rest, "\n")
			m.delimited = true
		} else if end := endOfProse.FindStringIndex(rest); end != nil {
			m.rest = strings.TrimRight(rest[:end[1]], ";,)\"\n:. ")
		}
		found = append(found, m)
	}
	return found
}

// productMentions reads the strings of the Go source, and the texts that init prints. The help's examples have a test of their own.
func productMentions(t *testing.T) (found []mention) {
	files := token.NewFileSet()
	visit := func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "next-steps.txt" {
			found = append(found, mentionsIn(path, readPage(t, path))...)
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if pair, ok := node.(*ast.KeyValueExpr); ok && fmt.Sprint(pair.Key) == "Example" {
				return false
			}
			if e, ok := node.(ast.Expr); ok {
				if text, literal := textOf(e); literal {
					found = append(found, mentionsIn(files.Position(e.Pos()).String(), text)...)
					// A call within a sum may have strings of its own.
					return !strings.Contains(text, "kubectl pools ")
				}
			}
			return true
		})
		return nil
	}
	for _, dir := range []string{"../../cmd", "../../pkg", "../../state"} {
		if err := filepath.WalkDir(dir, visit); err != nil {
			t.Fatal(err)
		}
	}
	return found
}

// words returns the command line of a mention. In prose, it ends before the first plain word that names no command.
func (m mention) words() ([]string, error) {
	if m.delimited {
		return shlex.Split(m.rest)
	}
	words, command := strings.Fields(m.rest), newTestRoot()
	for i, word := range words {
		if at := slices.IndexFunc(command.Commands(), func(c *cobra.Command) bool { return c.Name() == word }); at >= 0 {
			command = command.Commands()[at]
		} else if i > 0 && proseWord.MatchString(word) && !slices.Contains(literalArguments, word) && !slices.Contains(words[:i], "--") {
			return words[:i], nil
		}
	}
	return words, nil
}

// accepted runs a command line up to where the command would begin its work.
func accepted(args []string) error {
	root, reached := newTestRoot(), slices.Contains(args, "--help")
	for _, c := range withDescendants(root) {
		if c.Runnable() {
			c.RunE = func(c *cobra.Command, _ []string) error { reached = !c.HasSubCommands(); return nil }
		}
	}
	root.SetArgs(args)
	if err := root.Execute(); err != nil || reached {
		return err
	}
	return errors.New("it names no command that does something")
}

// check tries a mention as it is written, and as it is printed after -C.
func (m mention) check() error {
	words, err := m.words()
	if err != nil || len(words) == 0 || slices.Contains(notCommands, words[0]) {
		return err
	}
	aim := hint.Aim{Commands: clusterCommands(newTestRoot()), Directory: "my prod"}
	aimed, err := shlex.Split(aim.Apply("kubectl pools " + strings.Join(words, " ")))
	if err != nil {
		return err
	}
	if !slices.Contains(aimed, "-C") && !slices.Contains([]string{"init", "import", "discover", "completion"}, words[0]) {
		return errors.New("it loses -C")
	}
	return errors.Join(accepted(words), accepted(aimed[2:]))
}

func TestEveryCommandInTheProductsTextIsAccepted(t *testing.T) {
	found := productMentions(t)
	if len(found) < 150 {
		t.Errorf("found only %d commands", len(found))
	}
	t.Logf("checked %d mentions", len(found))
	for _, m := range found {
		// The one holds the patterns that find commands, and the other prints the name before a number.
		if where := filepath.ToSlash(m.where); strings.Contains(where, "internal/hint/") || strings.Contains(where, "cmd/version.go") {
			continue
		}
		if err := m.check(); err != nil {
			t.Errorf("%s: kubectl pools %s: %v", m.where, m.rest, err)
		}
	}
}

func TestWrongHintsAreFound(t *testing.T) {
	for _, text := range []string{
		"run kubectl pools aply first", "run kubectl pools apply --rebot, then wait", "run `kubectl pools apply gpu`", "see kubectl pools etcd",
		"run kubectl pools replace for those", "run kubectl pools plan --out again", "run kubectl pools status VALUE", "with `kubectl pools secrets set`",
	} {
		if found := mentionsIn("", text); len(found) != 1 || found[0].check() == nil {
			t.Errorf("%q passes as %v", text, found)
		}
	}
}

package config

import (
	"flag"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

var update = flag.Bool("update", false, "rewrite the JSON Schema and docs/keys.md")

const regenerate = "go generate ./state"

func wantGenerated(t *testing.T, name, want string) {
	t.Helper()
	path := "../../../" + name
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is stale (%v); run: %s", name, err, regenerate)
	}
}

// A keyDoc is what a field's comment in package api tells users, in Markdown.
type keyDoc struct {
	meaning string
	// At most one of these is set. The requirement starts with "required".
	preset, requirement string
}

// keyDocs has the comments of package api by their full names.
type keyDocs map[string]string

func readKeyDocs(t *testing.T) keyDocs {
	t.Helper()
	var reflector jsonschema.Reflector
	if err := reflector.AddGoComments(reflect.TypeFor[File]().PkgPath(), "../../api"); err != nil {
		t.Fatal(err)
	}
	return reflector.CommentMap
}

func (docs keyDocs) of(owner reflect.Type, field string) (doc keyDoc) {
	paragraph, _, _ := strings.Cut(docs[owner.PkgPath()+"."+owner.Name()+"."+field], "\n\n")
	lines := strings.Split(strings.TrimSuffix(paragraph, "."), "\n")
	last := len(lines) - 1
	if preset, found := strings.CutPrefix(lines[last], "Default: "); found {
		doc.preset, lines = preset, lines[:last]
	} else if condition, found := strings.CutPrefix(lines[last], "Required"); found {
		doc.requirement, lines = "required"+condition, lines[:last]
	}
	doc.meaning = strings.TrimSuffix(strings.Join(lines, " "), ".")
	return doc
}

var markdownLink = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)

// plain returns the text for an editor, where links lead nowhere.
func (doc keyDoc) plain() string {
	text := strings.ReplaceAll(markdownLink.ReplaceAllString(doc.meaning, "$1"), "*", "")
	switch {
	case doc.preset != "":
		return text + " (default: " + doc.preset + ")"
	case doc.requirement != "":
		return text + " (" + doc.requirement + ")"
	}
	return text
}

// Where the loader fills in a value, the comment must give a default, and one that is a literal must be that value.
func TestDocumentedDefaultsAreTheLoaders(t *testing.T) {
	docs, literal, compared := readKeyDocs(t), regexp.MustCompile("^`([^`]+)`$"), 0
	var walk func(reflect.Value, *place)
	walk = func(v reflect.Value, at *place) {
		switch v = reflect.Indirect(v); v.Kind() {
		case reflect.Slice:
			for i, item := range v.Seq2() {
				name := strconv.Itoa(int(i.Int()))
				if pool, is := item.Interface().(*api.Pool); is {
					name = pool.Name
				}
				walk(item, at.at(name))
			}
		case reflect.Map:
			for name, value := range v.Seq2() {
				walk(value, at.at(name.String()))
			}
		case reflect.Struct:
			if v.Type() == reflect.TypeFor[api.Patch]() {
				return
			}
			for _, key := range keysOf(v.Type()) {
				value, child := v.FieldByIndex(key.field), at.at(key.name)
				walk(value, child)
				read, doc := scalarReader(value.Type()), docs.of(v.Type(), v.Type().FieldByIndex(key.field).Name)
				if child.present || read == nil || doc.requirement != "" || value.IsZero() && value.Kind() != reflect.Bool {
					continue
				}
				if match := literal.FindStringSubmatch(doc.preset); match != nil {
					compared++
					if want, err := read(match[1]); err != nil || !reflect.ValueOf(want).Convert(value.Type()).Equal(value) {
						t.Errorf("%s defaults to %v, and its comment says %s", child.path(), value, doc.preset)
					}
				} else if doc.preset == "" && at.children != nil {
					t.Errorf("%s defaults to %v, and its comment gives no default", child.path(), value)
				}
			}
		}
	}
	for _, source := range goodFiles(t) {
		f := mustParse(t, source)
		walk(reflect.ValueOf(f.Cluster), f.top)
	}
	if compared == 0 {
		t.Error("no default was compared")
	}
}

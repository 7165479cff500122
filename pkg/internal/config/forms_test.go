package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

// In cleanFile the count and the pause of the pool gpu are the only 7 and the only false.
const cleanFile = header + `controlplane: {count: 3, cores: 4, memory: 8, disk: 40}
workers:
  gpu:
    count: 7
    paused: false
    cores: 16
    memory: 64
    disk: 200
    taints: ["gpu=present:NoSchedule"]
    health: {unhealthy_range: 1-2}
    config_patches: ["@p.yaml"]
`

const cleanPatch = "machine:\n  sysctls:\n    a: \"1\"\n  files:\n    - content: |\n        one\n        two\n"

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// typedForms each write a file another way, with the same meaning.
var typedForms = map[string]func(string) string{
	"clean":           replacing(),
	"CRLF":            replacing("\n", "\r\n"),
	"BOM":             func(s string) string { return yamledit.ByteOrderMark + s },
	"markers":         func(s string) string { return "---\n" + s + "...\n" },
	"trailing spaces": replacing(":\n", ":  \n", "7\n", "7 \t\n", "false\n", "false \n"),
	"comments":        replacing(":\n", ": # Zoë's café\n\n", "7\n", "7 # count: 1\n", "false\n", "false # für später\n"),
	"wider indent":    replacing("\n    ", "\n        ", "\n  ", "\n    "),
	"quoted":          replacing("count: 7", `"count": "7"`, "false", "'false'", "16", "'16'"),
	"spellings":       replacing("v1.", "1.", "64", "64Gi", "200", "200 GB", "NoSchedule", "noschedule", "1-2", "[1, 2]"),
	"long forms":      replacing(`"gpu=present:NoSchedule"`, "{key: gpu, value: present, effect: NoSchedule}", "1-2", "[1-2]"),
	"accented path":   replacing("@p.yaml", "@réglages/é.yaml"),
	"empty keys":      replacing("name: prod\n", "name: prod\ntags:\ngit:\n"),
	"anchors":         replacing("count: 7", "count: &n 7", "paused: false", "paused: &p false", "cores: 16", "<<: {cores: 16}"),
	"flow style": func(s string) string {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(s), &document); err != nil {
			panic(err)
		}
		document.Content[0].Style = yaml.FlowStyle
		text, _ := yaml.Marshal(&document)
		return string(text)
	},
}

// meaning parses a file whose patch is written in the same form, and returns it with what the patch says.
func meaning(t *testing.T, source, patch string) (*File, any) {
	t.Helper()
	f, err := Parse([]byte(source), func(string) ([]byte, error) { return []byte(patch), nil })
	if err != nil {
		t.Fatalf("%s\n%v", source, err)
	}
	var content any
	if err := yaml.Unmarshal([]byte(f.Cluster.Pool("gpu").ConfigPatches[0].Text), &content); err != nil {
		t.Fatal(err)
	}
	return f, content
}

func TestEveryFormMeansAndEditsTheSame(t *testing.T) {
	want, wantPatch := meaning(t, cleanFile, cleanPatch)
	want.Cluster.Pool("gpu").ConfigPatches = nil
	edits := []struct {
		key, old, wanted string
		edit             func(*File, string) (*File, error)
	}{
		{"count", "7", "12", func(f *File, pool string) (*File, error) { return f.SetCount(pool, 12) }},
		{"paused", "false", "true", func(f *File, pool string) (*File, error) { return f.SetPaused(pool, true) }},
	}
	for name, form := range typedForms {
		t.Run(name, func(t *testing.T) {
			wantEdit := func(source, pool, wantSource string, edit func(*File, string) (*File, error)) {
				t.Helper()
				f, _ := meaning(t, source, cleanPatch)
				if edited, err := edit(f, pool); err != nil {
					t.Errorf("%s\n%v", source, err)
				} else if string(edited.Source) != wantSource {
					t.Errorf("got\n%s\nwant\n%s", edited.Source, wantSource)
				}
			}
			source := form(cleanFile)
			got, gotPatch := meaning(t, source, form(cleanPatch))
			got.Cluster.Pool("gpu").ConfigPatches = nil
			if !reflect.DeepEqual(got.Cluster, want.Cluster) || !reflect.DeepEqual(gotPatch, wantPatch) {
				t.Errorf("got  %+v %v\nwant %+v %v", got.Cluster, gotPatch, want.Cluster, wantPatch)
			}
			for _, e := range edits {
				wantEdit(source, "gpu", strings.Replace(source, e.old, e.wanted, 1), e.edit)

				// The pool twin shares the value. Whichever is changed, twin's alias gives way to a value.
				shared := form(strings.Replace(cleanFile, e.key+": "+e.old, e.key+": &shared "+e.old, 1) +
					fmt.Sprintf("  twin: {%s: *shared, <<: {count: 1}, cores: 2, memory: 4, disk: 20}\n", e.key))
				wantEdit(shared, "twin", strings.Replace(shared, "*shared", e.wanted, 1), e.edit)
				spelling := e.old
				if strings.Contains(shared, "'"+e.old+"'") {
					spelling = "'" + e.old + "'"
				}
				wantEdit(shared, "gpu", strings.Replace(strings.Replace(shared, e.old, e.wanted, 1), "*shared", spelling, 1), e.edit)
			}
		})
	}
}

func TestAnEmptyWorkersKeyIsNoPools(t *testing.T) {
	alone, _, _ := strings.Cut(valid, "workers:")
	for _, key := range []string{"workers:", "workers: {}", "workers: ~", "workers:\n  # none yet\n"} {
		if got := mustParse(t, alone+key).Cluster; !reflect.DeepEqual(got, mustParse(t, alone).Cluster) {
			t.Errorf("%q gives %+v", key, got)
		}
	}
}

func TestPastedTextIsExplained(t *testing.T) {
	wantErrors(t, "```yaml\n"+valid+"```\n", "1:1: a Markdown code fence")
	wantErrors(t, with("name: prod\n", "name:\u00a0 prod\n\n"), "1:1: a no-break space follows the colon")
	wantErrors(t, withGPU("config_patches:", "- |", "  machine:", "    token:\u00a0 hunter2"),
		"20:7: workers.gpu.config_patches[0]: line 2 of the patch: a no-break space follows the colon")
}

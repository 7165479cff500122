package config

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSetCount(t *testing.T) {
	// The pool a is set to 12. S stands for the sizes that every pool needs.
	const before = header + "controlplane: &cp {count: 3, S}\nworkers:\n"
	for _, tt := range []struct{ name, workers, want string }{
		{"flow style after accents", "  {b: {count: 2, S, config_patches: [{é: 日本😀}]}, a: {count: 2, S}}", "  {b: {count: 2, S, config_patches: [{é: 日本😀}]}, a: {count: 12, S}}"},
		{"comments", "  a:\n    <<: *cp\n    count:   2   # was 2\n", "  a:\n    <<: *cp\n    count:   12   # was 2\n"},
		{"quoted key and value", `  a: {"count": '2', S}`, `  a: {"count": '12', S}`},
		{"tagged, on the next line", "  a:\n    <<: *cp\n    count: !!int # 2\n      2\n", "  a:\n    <<: *cp\n    count: !!int # 2\n      12\n"},
		{"block scalar", "  a:\n    <<: *cp\n    count: |-\n      2\n", "  a:\n    <<: *cp\n    count: |-\n      12\n"},
		{"same count", "  a: {count: 012, S}", "  a: {count: 012, S}"},
		{"alias of a number", "  b: {count: &n2 2, S}\n  a: {count: *n2, S}", "  b: {count: &n2 2, S}\n  a: {count: 12, S}"},
		{"anchored number", "  a: {count: &n2 '2', S}\n  b: {count: *n2, S, tags: {n: *n2}}", "  a: {count: &n2 '12', S}\n  b: {count: '2', S, tags: {n: '2'}}"},
		{"merged in a block", "  a:\n    <<: *cp\n", "  a:\n    count: 12\n    <<: *cp\n"},
		{"merged in flow style", "  a: {<<: *cp}", "  a: {count: 12, <<: *cp}"},
		{"beside an autoscaled pool with no count", "  a: {count: 2, S}\n  b: {autoscaling: {min: 1, max: 3}, S}", "  a: {count: 12, S}\n  b: {autoscaling: {min: 1, max: 3}, S}"},
		{"alias of a pool", "  a: *cp # same\n", "  a: {<<: *cp, count: 12} # same\n"},
		{
			"pool that others inherit from",
			"  a: &a {count: 2, S}\n  b: &b\n    <<: *a\n  c: *b\n  d: *a\n  e: {<<: *a, count: 5}\n",
			"  a: &a {count: 12, S}\n  b: &b\n    count: 2\n    <<: *a\n  c: *b\n  d: {<<: *a, count: 2}\n  e: {<<: *a, count: 5}\n",
		},
	} {
		for form, save := range map[string]func(string) string{
			"LF":           func(s string) string { return s },
			"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		} {
			t.Run(tt.name+"/"+form, func(t *testing.T) {
				file := func(workers string) string {
					return save(strings.ReplaceAll(before+workers, "S", "cores: 2, memory: 2, disk: 20"))
				}
				f := mustParse(t, file(tt.workers))
				count := f.Cluster.Pool("a").Count
				edited, err := f.SetCount("a", 12)
				if err != nil {
					t.Fatal(err)
				}
				if string(edited.Source) != file(tt.want) || edited.Cluster.Pool("a").Count != 12 {
					t.Errorf("got\n%s\nwant\n%s", edited.Source, file(tt.want))
				}
				if string(f.Source) != file(tt.workers) || f.Cluster.Pool("a").Count != count {
					t.Error("the original changed")
				}
			})
		}
	}
}

func TestSetCountRefuses(t *testing.T) {
	lone := with("count: 3", "count: 1", "  kubeapi_vip: 192.0.2.5\n", "")
	// The patch is a copy of the pool, so it would change with it.
	shared := with("  gpu:", "  gpu: &gpu") + "  other: {<<: *gpu, config_patches: [*gpu]}\n"
	for _, tt := range []struct {
		source, pool string
		count        int
		want         string
	}{
		{valid, "gup", 1, `did you mean "gpu"?`},
		{valid, "database", 1, "its pools are controlplane, gpu"},
		{valid, "gpu", -1, "negative count"},
		{valid, "gpu", 4998, "limit of 5000 nodes"},
		{valid, "controlplane", 0, "0 is out of range"},
		{lone, "controlplane", 3, "set network.kubeapi_vip"},
		{shared, "gpu", 3, "cluster.yaml:15:5: the value of count in pool gpu cannot be changed without changing something else"},
	} {
		if _, err := mustParse(t, tt.source).SetCount(tt.pool, tt.count); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("SetCount(%s, %d) = %v, want %q", tt.pool, tt.count, err, tt.want)
		}
	}
}

// drawFile returns a file with a %d for the count of each pool that states one. With sharing, some
// pools take theirs from earlier ones.
func drawFile(t *rapid.T, pools int, sharing bool) (format string, counts []any) {
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	format = pick("start", "", "\ufeff", "---\n", "\ufeff# é\u2028\n\n") + valid[:strings.Index(valid, "  gpu:")]
	var numbers []string
	for i := range pools {
		format += pick("gap", "", "\n", "  # count: 7 😀\n", "\n# a\n\n  # b\n")
		keys := []string{"cores: 2", "memory: 2", "disk: 20", `config_patches: [{日本: "count: 1"}, "@./patches/é.yaml"]`}
		source := "own"
		if sharing && i > 0 {
			source = pick("source", "own", "number", "merge", "alias")
		}
		switch source {
		case "alias":
			format += fmt.Sprintf("  p%d: *p0\n", i)
			continue
		case "merge":
			keys = append(keys, "<<: "+rapid.SampledFrom(poolAliases(format, i)).Draw(t, "parent"))
		case "number":
			keys = append(keys, "count: "+pick("number", numbers...))
		default:
			keys = append(keys, fmt.Sprintf("count: &n%d %s", i, pick("spelling", "%d", `"%d"`, " '%d'", "!!int %d")))
			numbers = append(numbers, fmt.Sprintf("*n%d", i))
			counts = append(counts, rapid.IntRange(0, 120).Draw(t, "count"))
		}
		keys = rapid.Permutation(keys).Draw(t, "keys")
		if rapid.Bool().Draw(t, "flow") {
			format += fmt.Sprintf("  p%d: &p%[1]d {%s}\n", i, strings.Join(keys, pick("comma", ", ", " ,\n      ")))
		} else {
			format += fmt.Sprintf("  p%d: &p%[1]d\n    %s\n", i, strings.Join(keys, pick("end", "", "  ", " # ü 3")+"\n    "))
		}
	}
	return strings.ReplaceAll(format, "\n", pick("newline", "\n", "\r\n")), counts
}

func poolAliases(source string, pools int) (aliases []string) {
	for i := range pools {
		if strings.Contains(source, fmt.Sprintf("&p%d", i)) {
			aliases = append(aliases, fmt.Sprintf("*p%d", i))
		}
	}
	return aliases
}

func TestSetCountChangesNoOtherByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format, counts := drawFile(t, rapid.IntRange(1, 5).Draw(t, "pools"), false)
		f := mustParse(t, fmt.Sprintf(format, counts...))
		pool, count := rapid.IntRange(0, len(counts)-1).Draw(t, "pool"), rapid.IntRange(0, 1000).Draw(t, "new count")
		counts[pool] = count
		edited, err := f.SetCount(fmt.Sprint("p", pool), count)
		if err != nil {
			t.Fatal(err)
		}
		if want := fmt.Sprintf(format, counts...); string(edited.Source) != want {
			t.Fatalf("got\n%s\nwant\n%s", edited.Source, want)
		}
	})
}

func TestSetCountChangesNoOtherPool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format, counts := drawFile(t, rapid.IntRange(2, 7).Draw(t, "pools"), true)
		f := mustParse(t, fmt.Sprintf(format, counts...))
		want := map[string]int{}
		for _, pool := range f.Cluster.Pools() {
			want[pool.Name] = pool.Count
		}
		for range 3 {
			name := rapid.SampledFrom(poolNames(f.Cluster)[1:]).Draw(t, "pool")
			want[name] = rapid.IntRange(0, 200).Draw(t, "new count")
			edited, err := f.SetCount(name, want[name])
			if err != nil {
				t.Fatalf("%s\n%v", f.Source, err)
			}
			f = mustParse(t, string(edited.Source))
			for _, pool := range f.Cluster.Pools() {
				if pool.Count != want[pool.Name] {
					t.Fatalf("%s\n%s has %d, want %d", f.Source, pool.Name, pool.Count, want[pool.Name])
				}
			}
		}
	})
}

package repo

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextCannotForgeATrailer(t *testing.T) {
	w := sandbox(t)
	piece := rapid.SampledFrom([]string{
		"\n", "\n\n", "\r", "\x00", "\x1b[2J", "\xff", " ", "\t", "text", "#", "---", "--- a/x", "Conflicts:",
		"Pools-Result: converged", "Pools-Result : x", "Signed-off-by: x", "(cherry picked from commit 1)",
		"# ------------------------ >8 ------------------------",
	})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 4), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		c := Change{Subject: text.Draw(t, "subject"), Body: rapid.SliceOfN(text, 0, 3).Draw(t, "body")}
		if oneLine(c.Subject) == "" {
			c.Subject = "subject"
		}
		want, wantText := map[string]string{}, ""
		if rapid.Bool().Draw(t, "trailers") {
			value := "scale" + text.Draw(t, "value")
			c.Trailers = []Trailer{{"Pools-Command", value}, {"Pools-Result", "failed"}}
			want = map[string]string{"Pools-Command": oneLine(value), "Pools-Result": "failed"}
			wantText = "Pools-Command: " + oneLine(value) + "\nPools-Result: failed"
		}
		message := must(c.message())
		if got := w.pipe(message, "interpret-trailers", "--parse"); got != wantText || strings.ContainsAny(message, "\x00\x1b\r") {
			t.Fatalf("git finds %q in %q", got, message)
		}
		if _, _, got := parseMessage(message); !maps.Equal(got, want) {
			t.Fatalf("we find %q in %q", got, message)
		}
	})
}

func TestLog(t *testing.T) {
	w := solo(t)
	r := w.open("prod")
	for i := range 3 {
		c := change("a", fmt.Sprint(i))
		c.Subject, c.Body = fmt.Sprint("run ", i), []string{"one\n\nPools-Cluster: other"}
		c.Trailers = []Trailer{{"Pools-Cluster", "prod"}, {"Pools-Context", ""}}
		w.record(r, c)
	}
	w.equal(w.pipe(w.git("log", "-1", "--format=%B"), "interpret-trailers", "--parse"), "Pools-Cluster: prod\nPools-Context: ")
	w.commit("b", "1")
	w.equal(len(must(r.log(t.Context(), nil, nil, nil, 0))), 5)

	seen := 0
	log := must(r.log(t.Context(), nil, nil, func(c Commit) bool { seen++; return c.Trailers["Pools-Cluster"] == "prod" }, 2))
	w.equal(fmt.Sprint(seen, len(log)), "3 2")
	c := log[0]
	w.equal(fmt.Sprintf("%s %s %s %d %s", c.Hash, c.Author, c.Email, c.Time.Unix(), c.Subject), w.git("log", "-1", "--format=%H %an %ae %at %s", "HEAD~"))
	w.equal(strings.Join(c.Body, "|"), "one||Pools-Cluster: other")

	w.git("clone", "--depth=2", "--bare", "file://"+w.dir, "../remote")
	w.git("clone", "../remote", "../shallow")
	r = w.open("../shallow/prod")
	w.ok(r.Sync(t.Context()))
	w.equal(w.record(r, change("c", "1")).PushedTo, "origin/main")
	w.equal(len(must(r.log(t.Context(), nil, nil, nil, 0))), 3)
}

package backups

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestUpgradesKeep(t *testing.T) {
	type backup struct {
		hour int
		from string
	}
	for _, tt := range []struct {
		name        string
		taken, kept []backup
	}{
		{"retries never push the first out", []backup{{0, "a"}, {1, "a"}, {2, "a"}, {3, "a"}, {4, "a"}}, []backup{{0, "a"}, {4, "a"}}},
		{"one retry a day stays", []backup{{0, "a"}, {1, "a"}, {25, "a"}, {26, "a"}, {27, "a"}}, []backup{{0, "a"}, {25, "a"}, {27, "a"}}},
		{"only the last upgrades count", []backup{{0, "a"}, {1, "b"}, {2, "c"}, {3, "c"}}, []backup{{1, "b"}, {2, "c"}, {3, "c"}}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			dir := t.TempDir()
			u := Upgrades{Store: Dir(dir), Prefix: "prod-", Suffix: ".age"}
			name := func(b backup) string { return u.Name(time.Date(2026, 1, 1, b.hour, 0, 0, 0, time.UTC), b.from) }
			write := func(name string) {
				if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			const byHand = "prod-20250101T000000Z.age"
			write(byHand)
			for _, b := range tt.taken {
				write(name(b))
				if err := u.Prune(t.Context(), name(b), 2); err != nil {
					t.Fatal(err)
				}
			}
			want := []string{byHand}
			for _, b := range tt.kept {
				want = append(want, name(b))
			}
			if got, err := u.Store.List(t.Context(), u.Prefix); err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
				t.Errorf("got %q (%v), want %q", got, err, want)
			}
		})
	}
}

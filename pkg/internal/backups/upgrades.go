package backups

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
)

// retriesApart is how far apart the backups of one upgrade's retries are kept.
const retriesApart = 24 * time.Hour

// Upgrades are the backups in a store that were taken before upgrades. Each is named by Prefix, its time, what the
// upgrade started from, and Suffix, so that every clone can tell a retry from a new upgrade.
type Upgrades struct {
	Store          Store
	Prefix, Suffix string
}

// Name returns the name of the file for a time. From describes what ran then, and stays the same for a retry.
func (u Upgrades) Name(t time.Time, from string) string {
	digest := sha256.Sum256([]byte(from))
	return fmt.Sprintf("%s%s-%x%s", u.Prefix, t.UTC().Format(StampLayout), digest[:3], u.Suffix)
}

type attempt struct {
	name, from string
	time       time.Time
}

// attempts returns them by upgrade, the oldest first. It passes over what is newer than the file of that name.
func (u Upgrades) attempts(ctx context.Context, newest string) (upgrades [][]attempt, err error) {
	names, err := u.Store.List(ctx, u.Prefix)
	if err != nil {
		return nil, err
	}
	pattern := regexp.MustCompile(`^` + regexp.QuoteMeta(u.Prefix) + `(\w+)-([0-9a-f]{6})` + regexp.QuoteMeta(u.Suffix) + `$`)
	for _, name := range slices.Sorted(slices.Values(names)) {
		parts := pattern.FindStringSubmatch(name)
		if parts == nil {
			continue
		}
		t, err := time.Parse(StampLayout, parts[1])
		if err != nil {
			continue
		}
		if last := len(upgrades) - 1; last < 0 || upgrades[last][0].from != parts[2] {
			upgrades = append(upgrades, nil)
		}
		last := len(upgrades) - 1
		upgrades[last] = append(upgrades[last], attempt{name, parts[2], t})
		if name == newest {
			return upgrades, nil
		}
	}
	return nil, errors.New("the new one is not listed yet")
}

// Prune keeps the backups of the last keep upgrades: of each the first, the newest, and one a day between them.
// Taken is the name of the one that was just written.
func (u Upgrades) Prune(ctx context.Context, taken string, keep int) error {
	upgrades, err := u.attempts(ctx, taken)
	for i, attempts := range upgrades {
		var kept time.Time
		for j, a := range attempts {
			if i >= len(upgrades)-keep && (j == 0 || j == len(attempts)-1 || a.time.Sub(kept) >= retriesApart) {
				kept = a.time
			} else {
				err = errors.Join(err, u.Store.Delete(ctx, a.name))
			}
		}
	}
	return err
}

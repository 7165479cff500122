package backups

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// StampLayout is that of the time in the name of a file.
	StampLayout = "20060102T150405Z"
	// ClockSkew is how far the clock of another watcher may be ahead.
	ClockSkew = 5 * time.Minute
)

// A Series is the files of a store that are named by Prefix, a time and Suffix. It touches no others.
type Series struct {
	Store          Store
	Prefix, Suffix string
}

// Name returns the name of the file for a time.
func (s Series) Name(t time.Time) string { return s.Prefix + t.UTC().Format(StampLayout) + s.Suffix }

// times returns the newest first. It passes over files from the future, which would put off every backup until then.
func (s Series) times(ctx context.Context, now time.Time) (times []time.Time, err error) {
	names, err := s.Store.List(ctx, s.Prefix)
	for _, name := range names {
		stamp := name[len(s.Prefix):min(len(name), len(s.Prefix)+len(StampLayout))]
		if t, err := time.Parse(StampLayout, stamp); err == nil && s.Name(t) == name && t.Before(now.Add(ClockSkew)) {
			times = append(times, t)
		}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	return times, err
}

// Due returns when the file after the newest is due.
func (s Series) Due(ctx context.Context, now time.Time, interval time.Duration) (time.Time, error) {
	times, err := s.times(ctx, now)
	if len(times) == 0 {
		return now, err
	}
	return times[0].Add(interval), err
}

// Prune deletes all but the newest keep, provided that the file for the time taken is listed.
func (s Series) Prune(ctx context.Context, taken time.Time, keep int) error {
	times, err := s.times(ctx, taken)
	if err != nil {
		return err
	}
	own := slices.IndexFunc(times, func(t time.Time) bool { return s.Name(t) == s.Name(taken) })
	if own < 0 {
		return errors.New("the new one is not listed yet")
	}
	for _, old := range times[min(len(times), max(keep, own+1)):] {
		err = errors.Join(err, s.Store.Delete(ctx, s.Name(old)))
	}
	return err
}

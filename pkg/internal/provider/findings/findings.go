// Package findings gathers what a provider's Resolve finds: changes to machines, and refusals.
package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// Changes are the differences between a machine and its pool.
type Changes []cluster.Change

// Add adds one.
func (c *Changes) Add(cost cluster.Cost, format string, args ...any) {
	*c = append(*c, cluster.Change{Text: fmt.Sprintf(format, args...), Cost: cost})
}

// Replace adds a replacement if a key's values differ.
func (c *Changes) Replace(key, have, want string) {
	if have != want {
		c.Add(cluster.Replacement, "%s", Transition(key, have, want))
	}
}

// Transition says how a key's value changes.
func Transition(key, have, want string) string {
	return fmt.Sprintf("%s %s -> %s", key, cmp.Or(have, "none"), cmp.Or(want, "none"))
}

// Number spells 0 as nothing.
func Number[N ~int](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(int(n))
}

// NeedsNew reports whether a machine is to be made, for the first time or as a replacement.
func NeedsNew(r cluster.Resolved) bool {
	return r.Existing == nil || slices.ContainsFunc(r.Changes, func(c cluster.Change) bool { return c.Cost == cluster.Replacement })
}

// Refusals holds each once, though every machine of a pool may give rise to it.
type Refusals []cluster.Refusal

// Add adds those that are new.
func (all *Refusals) Add(refusals ...cluster.Refusal) {
	for _, r := range refusals {
		if !slices.Contains(*all, r) {
			*all = append(*all, r)
		}
	}
}

// OfPool adds a refusal for each reason. With no pool they are the whole cluster's.
func (all *Refusals) OfPool(pool string, reasons ...string) {
	for _, reason := range reasons {
		all.Add(cluster.Refusal{Pool: pool, Reason: reason})
	}
}

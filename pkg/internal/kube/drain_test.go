package kube

import (
	"testing"
	"time"
)

func TestADrainNamesEveryLastingBlockerAtOnce(t *testing.T) {
	passing := blocker{text: "p"}
	blockers := []blocker{{text: "a", byBudget: true, lasting: true}, passing, {text: "b", lasting: true}}
	if got, want := waitingFor(blockers, time.Minute), "draining: a; b; if that lasts, add a replica or relax the budget (the drain times out after 1m0s)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := waitingFor([]blocker{passing, passing}, time.Minute); got != "draining: p" {
		t.Errorf("pods that are ending give %q", got)
	}
}

func TestTheRemedyFitsTheBlockersThatAreShown(t *testing.T) {
	budget, other := blocker{text: "b", byBudget: true}, blocker{text: "o"}
	for _, tc := range []struct {
		blockers     []blocker
		text, remedy string
	}{
		{[]blocker{other, budget}, "o; b", "add a replica or relax the budget"},
		{[]blocker{other, other, other, budget}, "o; o; o; and 1 more", "clear that up, or raise the pool's drain.timeout"},
	} {
		if e := blockedBy(tc.blockers, time.Minute); e.Blockers != tc.text || e.Remedy() != tc.remedy {
			t.Errorf("got %q and %q; want %q and %q", e.Blockers, e.Remedy(), tc.text, tc.remedy)
		}
	}
}

package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/enginetest"
)

// TestMain makes the histories repeatable. -rapid.seed and -rapid.checks on the command line still win.
// With -short, rapid makes a fifth of its checks.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(enginetest.Main(m))
}

// An action is one line of a history. The numbers choose among what exists when its turn comes.
type action struct {
	Kind string
	A, B int
	// Second is the other operator, and DeleteLocalData the flag.
	Second, DeleteLocalData bool
	Fault                   enginetest.FaultKind
	At                      int
	On                      string
	// Event is what befalls the world if that is the fault.
	Event string
	// Retries is how often a command that fails is repeated.
	Retries int
}

var faults = []enginetest.FaultKind{
	"", "", "", enginetest.KillBefore, enginetest.KillAfter, enginetest.Interrupt, enginetest.FailBefore, enginetest.FailAfter,
	enginetest.LoseLock, enginetest.StaleListings, enginetest.Befalls, enginetest.Befalls,
}

// evenly picks from a list without rapid's liking for its start, and still shrinks towards that.
func evenly[T any](t *rapid.T, list []T) T {
	n := rapid.Uint32().Draw(t, "choice")
	return list[int(uint64(n)*2654435761>>8%uint64(len(list)))]
}

var anyAction = rapid.Custom(func(t *rapid.T) action {
	kinds := evenly(t, [][]string{names(commands), names(commands), names(edits), names(edits), names(events), names(others)})
	a := action{Kind: evenly(t, kinds), A: rapid.IntRange(0, 11).Draw(t, "a"), B: rapid.IntRange(0, 5).Draw(t, "b"), Second: rapid.Bool().Draw(t, "second")}
	if events[a.Kind] == nil {
		a.DeleteLocalData, a.Retries, a.Fault = rapid.Bool().Draw(t, "flag"), rapid.IntRange(0, 2).Draw(t, "retries"), evenly(t, faults)
	}
	if a.Fault != "" {
		a.At, a.On = rapid.IntRange(1, 24).Draw(t, "write"), evenly(t, []string{"", "", "", "drain", "drain", "delete", "ensure", "configure", "reboot", "commit"})
	}
	switch isLong := a.Kind == "offboard" || a.Kind == "rotate the identity"; {
	case isLong && a.On == "":
		a.At += 24 * (a.A % 4)
	case isLong:
		a.At = 1 + a.At%8
	case a.On != "":
		a.At = 1 + a.At%2
	}
	if a.Fault == enginetest.Befalls {
		a.Event = evenly(t, names(events))
	}
	return a
})

func names[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }

func TestHistories(t *testing.T) {
	for _, controlPlanes := range []int{3, 1} {
		t.Run(fmt.Sprint(controlPlanes, " control planes"), func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(rt *rapid.T) {
				// Both clusters get the same seeds, and this keeps their histories apart.
				pace := rapid.SliceOfN(rapid.Uint64(), controlPlanes, controlPlanes).Draw(rt, "pace")[0]
				history := rapid.SliceOfN(anyAction, 1, 12).Draw(rt, "history")
				if w := play(t, controlPlanes, pace, history); len(w.Violations()) > 0 {
					rt.Log(w.Trace())
					rt.Fatal(w.Violations()[0])
				}
			})
		})
	}
}

func TestASeedDecidesEverything(t *testing.T) {
	for seed := range 5 {
		history := rapid.SliceOfN(anyAction, 6, 6).Example(seed)
		if first, second := play(t, 3, 1, history), play(t, 3, 1, history); first.Trace() != second.Trace() {
			t.Errorf("%+v gave\n%s\nand then\n%s", history, first.Trace(), second.Trace())
		}
	}
}

// play makes a cluster, lets the history happen to it, lifts the faults, and has it converge.
func play(t *testing.T, controlPlanes int, pace uint64, history []action) (w *enginetest.World) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlayer(t, pace, "controlplane.count", fmt.Sprint(controlPlanes))
		w = p.World
		w.Platform.KeepsUserData = pace%3 == 1
		if history[0].Kind != "apply" {
			_ = p.run(action{}, applyCommand())
		}
		for _, a := range history {
			if len(w.Violations()) == 0 {
				p.act(a)
			}
		}
		if len(w.Violations()) == 0 {
			p.converge()
		}
		// The timers of a lost lock must end inside the bubble.
		p.pass(time.Minute)
	})
	return w
}

package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler/wire"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// A world is the pool gpu, from 1 to 6, whose runs move only when they are told to. It lives in a synctest bubble.
type world struct {
	*service
	stop func()

	count, made int
	machines    []plan.Instance
	// request is that of the run under way.
	request  *plan.Autoscale
	recorded bool
	seen     func([]plan.Group)
	result   chan error
}

func newWorld(count int) *world {
	w := &world{count: count, result: make(chan error)}
	ctx, cancel := context.WithCancel(context.Background())
	w.service = &service{serving: ctx, Scaler: New(func(ctx context.Context, request plan.Autoscale, seen func([]plan.Group)) error {
		w.request, w.seen, w.recorded = &request, seen, false
		select {
		case err := <-w.result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, strings.NewReplacer("hunter2", "***").Replace)}
	w.stop = func() { cancel(); w.forget() }
	w.build()
	w.look()()
	return w
}

func (w *world) groups() []plan.Group {
	return []plan.Group{{
		Cluster: &api.Cluster{Name: "lab"}, Instances: slices.Clone(w.machines),
		Pool: &api.Pool{Name: "gpu", Count: w.count, Autoscaling: &api.Autoscaling{Min: 1, Max: 6}},
	}}
}

// look returns the delivery of what it has found.
func (w *world) look() func() {
	time.Sleep(time.Nanosecond)
	began, groups := time.Now(), w.groups()
	time.Sleep(time.Nanosecond)
	return func() { w.Observe(began, groups) }
}

// write puts the request on record, without saying so yet.
func (w *world) write() {
	staying := 0
	for i, m := range w.machines {
		if !m.Leaving && slices.Contains(w.request.Remove, targetOf(m)) {
			w.machines[i].Leaving, w.count = true, w.count-1
		} else if !m.Leaving {
			staying++
		}
	}
	w.count, w.recorded = max(w.count+w.request.Grow, staying), true
}

func (w *world) record() { w.write(); w.seen(w.groups()) }

func (w *world) build() {
	w.machines = slices.DeleteFunc(w.machines, func(m plan.Instance) bool { return m.Leaving })
	for len(w.machines) < w.count {
		w.made++
		w.machines = append(w.machines, plan.Instance{Name: fmt.Sprint("n", w.made), UUID: fmt.Sprint("u", w.made), ProviderID: fmt.Sprint("p", w.made), Joined: true})
	}
}

// end also waits out the backoff, so that the next run, if any, has begun.
func (w *world) end(err error) {
	w.request = nil
	if w.recorded {
		w.seen(w.groups())
	}
	w.result <- err
	time.Sleep(longestRetry)
	synctest.Wait()
}

func (w *world) settle() {
	for w.request != nil {
		if !w.recorded {
			w.record()
		}
		w.build()
		w.end(nil)
	}
}

func (w *world) resize(delta int) codes.Code {
	defer synctest.Wait()
	call := w.NodeGroupIncreaseSize
	if delta < 0 {
		call = w.NodeGroupDecreaseTargetSize
	}
	_, err := call(w.serving, &wire.Resize{Id: "gpu", Delta: int32(delta)})
	return status.Code(err)
}

func (w *world) remove(ids ...string) codes.Code {
	defer synctest.Wait()
	request := &wire.Deletion{Id: "gpu"}
	for _, id := range ids {
		request.Nodes = append(request.Nodes, &wire.Node{ProviderId: id, Name: "n1"})
	}
	_, err := w.NodeGroupDeleteNodes(w.serving, request)
	return status.Code(err)
}

func (w *world) target() int { return w.pools["gpu"].target() }

func (w *world) faulty(class int32) (ids []string) {
	for _, i := range w.pools["gpu"].instances() {
		if i.Status.State == wire.State_CREATING && i.Status.Fault.GetClass() == class {
			ids = append(ids, i.Id)
		}
	}
	return ids
}

func TestBookkeeping(t *testing.T) {
	quota := &plan.RefusedError{Refusals: []string{"the project's quota of cores is 8"}}
	type expect func(got, want any)
	for name, c := range map[string]struct {
		play func(*world, expect)
		// The pool begins with n1 and n2.
		machines string
	}{
		"bad requests change nothing": {func(w *world, is expect) {
			is(w.resize(0), codes.InvalidArgument)
			is(w.resize(5), codes.OutOfRange)
			is(w.resize(-1), codes.FailedPrecondition)
			is(w.remove("p1", "p2"), codes.OutOfRange)
			is(w.remove("p2", "other"), codes.InvalidArgument)
			is(w.remove(""), codes.InvalidArgument)
			is(w.request == nil, true)
		}, "[n1 n2]"},
		"requests merge behind a run": {func(w *world, is expect) {
			w.resize(1)
			w.resize(1)
			w.remove("p1", "p1")
			w.resize(1)
			w.record()
			w.end(nil)
			is(fmt.Sprint(w.request.Grow, len(w.request.Remove)), "2 1")
		}, "[n2 n3 n4 n5]"},
		"a refusal shows on placeholders, and giving them up needs no run": {func(w *world, is expect) {
			w.resize(2)
			w.end(quota)
			w.look()()
			ids := w.faulty(classOutOfResources)
			is(fmt.Sprint(len(ids), w.target()), "2 4")
			is(w.remove(ids...), codes.OK)
			is(w.remove(ids...), codes.OK)
			is(w.request == nil, true)
		}, "[n1 n2]"},
		"a refused increase spares the removal beside it": {func(w *world, is expect) {
			w.resize(1)
			w.remove("p1")
			w.end(cluster.ErrBusy)
			w.end(quota)
			is(w.resize(-1), codes.OK)
		}, "[n2]"},
		"a failure on record is not sent again": {func(w *world, is expect) {
			w.resize(2)
			w.record()
			w.end(errors.New("the image is broken"))
			is(w.request == nil, true)
			is(len(w.faulty(classOther)), 2)
			w.remove(w.faulty(classOther)...)
			is(w.request.Grow, -2)
		}, "[n1 n2]"},
		"no fault shows a secret": {func(w *world, is expect) {
			w.resize(1)
			w.end(&plan.RefusedError{Refusals: []string{"the token hunter2 is denied"}})
			w.resize(1)
			w.record()
			w.end(errors.New("the proxy hunter2 is down"))
			said := fmt.Sprint(w.pools["gpu"].instances())
			is(strings.Count(said, "***"), 2)
			is(w.remove(w.faulty(classOther)...), codes.OK)
		}, "[n1 n2]"},
		"a lasting failure is given up, and a busy pool is not": {func(w *world, is expect) {
			w.resize(1)
			for range 20 {
				w.end(cluster.ErrBusy)
			}
			tries := 0
			for ; w.request != nil; tries++ {
				w.end(errors.New("no route"))
			}
			is(tries, 11)
			is(w.remove(w.faulty(classOther)...), codes.OK)
		}, "[n1 n2]"},
		"a decrease that comes too late neither removes nor eats an increase": {func(w *world, is expect) {
			w.resize(1)
			w.record()
			is(w.resize(-1), codes.OK)
			w.build()
			w.look()()
			w.resize(1)
		}, "[n1 n2 n3 n4]"},
		"a paused pool drops its requests": {func(w *world, is expect) {
			w.resize(1)
			w.record()
			w.resize(1)
			w.Observe(time.Now(), nil)
			is(w.resize(1), codes.NotFound)
		}, "[n1 n2 n3]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(2)
				defer w.stop()
				is := func(got, want any) {
					t.Helper()
					if got != want {
						t.Fatalf("got %v, want %v", got, want)
					}
				}
				c.play(w, is)
				w.settle()
				var names []string
				for _, m := range w.machines {
					names = append(names, m.Name)
				}
				is(fmt.Sprint(names), c.machines)
				is(w.target(), len(names))
			})
		})
	}
}

func TestTargetFollowsTheAutoscalerAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(2)
			defer w.stop()
			target, deleted := 2, map[string]bool{}
			var looks []func()
			for range rapid.IntRange(1, 60).Draw(t, "steps") {
				switch step := rapid.SampledFrom([]string{"grow", "delete", "look", "deliver", "run", "run"}).Draw(t, "step"); {
				case step == "grow":
					delta := rapid.IntRange(1, 3).Draw(t, "delta")
					if granted := w.resize(delta) == codes.OK; granted != (target+delta <= 6) {
						t.Fatalf("%d + %d: granted is %t", target, delta, granted)
					} else if granted {
						target += delta
					}
				case step == "delete":
					id := fmt.Sprint("p", rapid.IntRange(1, w.made).Draw(t, "machine"))
					if granted := w.remove(id) == codes.OK; deleted[id] && !granted {
						t.Fatalf("deleting %s again failed", id)
					} else if granted && !deleted[id] {
						deleted[id], target = true, target-1
					}
				case step == "look":
					looks = append(looks, w.look())
				case step == "deliver" && len(looks) > 0:
					looks[0]()
					looks = looks[1:]
				case step != "run" || w.request == nil:
				case w.recorded && rapid.Bool().Draw(t, "fails"):
					w.end(errors.New("failed"))
				case w.recorded:
					w.build()
					w.end(nil)
				case rapid.Bool().Draw(t, "busy"):
					w.end(cluster.ErrBusy)
				default:
					w.write()
					w.look()()
					if w.target() != target {
						t.Fatalf("a look at a request on record made the target %d, want %d", w.target(), target)
					}
					w.seen(w.groups())
				}
				listed := slices.DeleteFunc(w.pools["gpu"].instances(), func(i *wire.Instance) bool { return i.Status.State == wire.State_DELETING })
				if w.target() != target || len(listed) != target || target < 1 {
					t.Fatalf("the target is %d with %d instances, want %d", w.target(), len(listed), target)
				}
			}
			w.settle()
			w.build()
			if len(w.machines) != target || w.made-len(deleted) != target || slices.ContainsFunc(w.machines, func(m plan.Instance) bool { return deleted[m.ProviderID] }) {
				t.Fatalf("machines %v, want %d and none of %v", w.machines, target, deleted)
			}
		})
	})
}

func TestShortagesAreToldFromOtherFailures(t *testing.T) {
	for message, class := range map[string]int32{
		"pve1 has only 3 of 64 GB of memory left":                   classOutOfResources,
		"pve1 has 0 of its 2 a100 free, and a machine needs 1":      classOutOfResources,
		"launch a g5.xlarge: InsufficientInstanceCapacity":          classOutOfResources,
		"its server failed to build: No valid host was found":       classOutOfResources,
		"launch a g5.xlarge: RequestLimitExceeded":                  classOther,
		"read the network quota: connection refused":                classOther,
		"lab-gpu-01 did not become Ready within its time limit\xff": classOther,
	} {
		if got := faultOf(message).Class; got != class {
			t.Errorf("%q has class %d, want %d", message, got, class)
		}
	}
}

package engine_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/enginetest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// scenario runs a test on a world in which no invariant may be broken.
func scenario(t *testing.T, name string, test func(*player), pairs ...string) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p := newPlayer(t, 1, pairs...)
			defer func() {
				if violations := p.Violations(); len(violations) > 0 || t.Failed() {
					t.Errorf("%v\n%s", violations, p.Trace())
				}
			}()
			test(p)
		})
	})
}

// expect runs a command, whose output or error must hold want. With no "!" in front, it must succeed.
func (p *player) expect(command plan.Command, want string) {
	p.t.Helper()
	process, err := p.clone(action{}).Run(command, enginetest.Fault{})
	want, fails := strings.CutPrefix(want, "!")
	if said := fmt.Sprint(process.Output(), err); (err != nil) != fails || !strings.Contains(said, want) {
		p.t.Fatalf("%s says %s; want %q", command.Line(), said, want)
	}
}

func (p *player) set(pairs ...string) { p.Change(func() { p.first.Edit(pairs...) }) }

func (p *player) plan(command plan.Command) engine.Planned {
	p.t.Helper()
	process, ctx := p.first.Start(p.t.Context(), enginetest.Fault{})
	d, err := load.Open(ctx, process.Store(), command)
	if err != nil {
		p.t.Fatal(err)
	}
	planned, err := engine.Plan(ctx, d, command)
	if err != nil {
		p.t.Fatal(err)
	}
	return planned
}

func TestCommandsThatNameTheWrongThing(t *testing.T) {
	scenario(t, "nothing changes", func(p *player) {
		p.expect(applyCommand(), "")
		commits := len(p.Log())
		for want, request := range map[string]plan.Request{
			"did you mean web?":             plan.Apply{Pools: []string{"wep"}},
			"this cluster has controlplane": plan.Replace{Names: []string{"nothing-like-it"}},
			"which is a pool":               plan.Remove{Nodes: []string{"web"}},
			"would make it negative":        plan.Scale{Resizes: []plan.Resize{{Pool: "web", Count: -4, Relative: true}}},
			"from 0 to 3":                   plan.Scale{Resizes: []plan.Resize{{Pool: "auto", Count: 4}}},
			"has no autoscaling":            plan.Autoscale{Pool: "web", Grow: 1},
			"no longer needed":              plan.Heal{},
			"is not a commit":               plan.Rollback{Revision: "HEAD~9"},
			"read the backup":               plan.Restore{File: filepath.Join(p.first.Dir, config.FileName)},
			"has no place in cluster.yaml":  plan.Adopt{Nodes: []string{"other"}},
		} {
			p.expect(command(request, "wrong"), "!"+want)
		}
		if len(p.Log()) != commits {
			p.t.Error("there is a new commit")
		}
	})
}

func TestRuns(t *testing.T) {
	scenario(t, "a declined plan changes nothing", func(p *player) {
		p.expect(applyCommand(), "")
		process, ctx := p.first.Start(p.t.Context(), enginetest.Fault{})
		declined := errors.New("declined")
		err := engine.Run(ctx, process.Store(), scaleCommand("web", 1), engine.Options{Confirm: func(context.Context, string) error { return declined }})
		if !errors.Is(err, declined) || process.Writes > 0 {
			p.t.Errorf("%d writes, and the error %v", process.Writes, err)
		}
	})
	scenario(t, "a saved plan covers only what was reviewed", func(p *player) {
		p.expect(applyCommand(), "")
		p.set("workers.web.tags", "{rack: a}")
		saved := command(plan.Apply{Expected: new(p.plan(applyCommand()).Public())}, "apply")
		p.set("workers.web.tags", "{rack: b}")
		p.expect(saved, "!update lab-web-01 is new or changed")
		p.set("workers.web.tags", "")
		p.expect(saved, "!is no longer needed")
		p.set("workers.web.tags", "{rack: a}")
		p.expect(saved, "node/lab-web-03 updated")
	})
	scenario(t, "the snapshot shows an edit without the cluster", func(p *player) {
		p.expect(applyCommand(), "")
		offline := command(plan.Apply{FromSnapshot: true}, "plan")
		before := p.plan(offline).Summary()
		p.set("workers.web.count", "2", "workers.db.tags", "{rack: a}")
		if after := p.plan(offline).Summary(); before != "(no change to machines)" || after != "(update lab-db-01, remove lab-web-03)" {
			p.t.Errorf("the plans are %s and %s", before, after)
		}
	})
	scenario(t, "an unknown extension is refused", func(p *player) {
		p.expect(applyCommand(), "!did you mean siderolabs/iscsi-tools?")
	}, "workers.web.extensions", "[siderolabs/iscsi-tool]")
	scenario(t, "a stock image is upgraded as it joins", func(p *player) {
		p.expect(applyCommand(), "")
		p.StockImage = true
		p.expect(scaleCommand("web", 4), "node/lab-web-04 ready")
		p.expect(applyCommand(), "")
		if trace := p.Trace(); strings.Count(trace, "first: upgrade lab-web-04") != 1 || !strings.Contains(trace, "untaint lab-web-04") {
			p.t.Error("it is not upgraded once, and then opened to pods")
		}
	})
	scenario(t, "add-ons and manifests come with the cluster, and add-ons go again", func(p *player) {
		p.Change(func() {
			p.first.Write("first.yaml", []byte("{apiVersion: v1, kind: Namespace, metadata: {name: first}}"))
		})
		p.set("kubernetes.manifests", `["@first.yaml"]`)
		wanted := []cluster.Addon{{Name: "csi", Summary: "csi v1", Hash: "1"}}
		p.Platform.Addons = func(api.Version) []cluster.Addon { return wanted }
		p.expect(applyCommand(), "addon/csi updated")
		wanted = nil
		p.expect(applyCommand(), "update csi")
		if trace := p.Trace(); strings.Count(trace, "create first.yaml") != 1 || !strings.Contains(trace, "first: delete csi") {
			p.t.Error("the manifests are not created once, or the add-on stays")
		}
	})
	scenario(t, "CoreDNS goes once it is disabled", func(p *player) {
		p.expect(applyCommand(), "")
		p.set("controlplane.config_patches", `["cluster: {coreDNS: {disabled: true}}"]`)
		p.expect(applyCommand(), "")
		if !strings.Contains(p.Trace(), "first: delete CoreDNS") {
			p.t.Error("it stays")
		}
	})
	scenario(t, "a machine without the mark is adopted", func(p *player) {
		p.expect(applyCommand(), "")
		p.Change(func() { p.Machines("db")[0].Mark = cluster.Mark{} })
		p.expect(applyCommand(), "!held by a machine without this cluster's mark")
		p.expect(command(plan.Adopt{Nodes: []string{"lab-db-01"}}, "adopt", "lab-db-01"), "node/lab-db-01 updated")
		p.expect(applyCommand(), "")
	})
	scenario(t, "a control plane whose removal is called off joins etcd again", func(p *player) {
		p.expect(applyCommand(), "")
		_, _ = p.first.Run(scaleCommand(api.ControlPlanePool, 2), enginetest.Fault{Kind: enginetest.KillAfter, On: "leave etcd", At: 1})
		p.expect(scaleCommand(api.ControlPlanePool, 3), "node/lab-controlplane-03 rebooted")
		p.expectControlPlanes(3)
	})
	scenario(t, "wait_for holds a drain back until its condition holds", func(p *player) {
		p.expect(applyCommand(), "")
		p.Change(func() { p.Machines("db")[0].Hung = true })
		p.expect(scaleCommand("web", 2), "!the storage is degraded")
		p.repair()
		p.expect(scaleCommand("web", 2), "node/lab-web-03 deleted")
	}, "workers.web.rolling_update", "{wait_for: [{resource: volumes, for: condition=Ready}]}")
	scenario(t, "a finalizer is named", func(p *player) {
		p.expect(applyCommand(), "")
		p.Finalizers = []string{"example.com/hold"}
		p.expect(scaleCommand("web", 2), "!waits for the finalizer example.com/hold")
	})
	scenario(t, "a half-made machine reboots into its corrected config", func(p *player) {
		p.expect(applyCommand(), "")
		p.set("workers.db.count", "0", "workers.db.local_data", "discard")
		p.expect(applyCommand(), "")
		p.set("workers.db.count", "1", "workers.db.config_patches", `["machine: {env: {MARK: `+enginetest.Mute+`-1}}"]`)
		p.expect(applyCommand(), "!its Node has not registered")
		p.set("workers.db.config_patches", "")
		p.expect(applyCommand(), "node/lab-db-01 ready")
	})
}

// TestKilledAtEveryWrite has the same command finish the job, and the judge see that it does nothing twice.
func TestKilledAtEveryWrite(t *testing.T) {
	for _, c := range []plan.Command{
		command(plan.Scale{Resizes: []plan.Resize{{Pool: "web", Count: -1, Relative: true}}}, "scale", "web=-1"),
		command(plan.Remove{Nodes: []string{"lab-controlplane-01"}}, "remove", "lab-controlplane-01"),
		command(plan.Replace{Names: []string{"lab-web-02"}}, "replace", "lab-web-02"),
	} {
		for at, struck := 1, true; struck; at++ {
			scenario(t, fmt.Sprint(c.Line(), " at ", at), func(p *player) {
				struck = false
				p.expect(applyCommand(), "")
				process, _ := p.first.Run(c, enginetest.Fault{Kind: enginetest.KillBefore, At: at})
				if process.Struck {
					p.expect(c, "")
				}
				struck = process.Struck
				if want := map[bool]int{true: 8, false: 7}[plan.Is[plan.Replace](c.Request)]; len(p.Machines()) != want {
					p.t.Errorf("%d machines are left, want %d", len(p.Machines()), want)
				}
			})
		}
	}
}

// TestEveryWriteIsDeniedInTurn has the run fail or try again, and then the same command finish the job.
func TestEveryWriteIsDeniedInTurn(t *testing.T) {
	for name, prepare := range map[string]func(*player) plan.Command{
		"an upgrade": func(p *player) plan.Command {
			p.set("talos.version", "v1.12.7", "kubernetes.version", "v1.33.5", "workers.web.memory", "8")
			return command(plan.Apply{Reboot: true}, "apply", "--reboot")
		},
		"a restore": func(p *player) plan.Command {
			if err := p.backUp(); err != nil {
				p.t.Fatal(err)
			}
			p.Change(func() {
				p.Lose(p.Machines(api.ControlPlanePool)[0])
				p.Lose(p.Machines("web")[0])
			})
			return restoreCommand(p.backup)
		},
		"a stock image": func(p *player) plan.Command {
			p.StockImage = true
			return scaleCommand("web", 2)
		},
	} {
		for at, struck := 1, true; struck; at++ {
			scenario(t, fmt.Sprint(name, " at ", at), func(p *player) {
				struck = false
				p.expect(applyCommand(), "")
				c := prepare(p)
				process, err := p.first.Run(c, enginetest.Fault{Kind: enginetest.FailBefore, At: at})
				struck = process.Struck
				if err != nil {
					p.expect(c, "")
				}
				p.converge()
			}, "controlplane.count", "1", "workers.web.count", "1", "workers.db", "", "workers.auto", "")
		}
	}
}

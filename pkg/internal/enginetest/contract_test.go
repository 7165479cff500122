package enginetest_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/engine"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/enginetest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/kube"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/load"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/observe"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ports/live"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/providertest"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/repo"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/store"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/talos"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/ui"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

func TestMain(m *testing.M) { os.Exit(enginetest.Main(m)) }

func TestProviderKeepsTheContract(t *testing.T) {
	p, _ := enginetest.NewInstant(t).Clone("first", enginetest.ClusterYAML).Start(t.Context(), enginetest.Fault{})
	p.Unjudged = true
	providertest.Run(t, providertest.Infrastructure{
		New: p.Provider, HasDataDisks: true, Writes: func() int { return p.Writes }, MachineConfig: func(string) []byte { return nil },
		Pool: api.Pool{Name: "web", Cores: 2, Memory: 4, Disk: 20}, Grown: &api.Pool{Name: "web", Cores: 4, Memory: 4, Disk: 20},
	})
}

func TestPortsInMemoryKeepTheContract(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clone := enginetest.New(t, 1).Clone("first", string(enginetest.With([]byte(enginetest.ClusterYAML), "controlplane.count", "1")))
		p, _ := clone.Start(t.Context(), enginetest.Fault{})
		p.Unjudged = true
		checkPorts(t, p.Store())
	})
}

func TestRealPortsKeepTheContract(t *testing.T) {
	lab := labtest.Start(t)
	for _, variable := range lab.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	k := kube.Kubeconfig{Loader: clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)}
	checkPorts(t, store.Store{
		Dir: filepath.Join(lab.Dir, "repo"), Ports: live.Ports(k), Report: ui.NewConsole(genericiooptions.NewTestIOStreamsDiscard()), LockTimeout: time.Minute,
	})
}

// A checker fails the test at the first difference from the contract.
type checker struct{ *testing.T }

func (c checker) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c checker) holds(holds bool, rule string) {
	c.Helper()
	if !holds {
		c.Fatal("it does not hold that " + rule)
	}
}

func (c checker) await(rule string, holds func() bool) {
	c.Helper()
	c.must(wait.Pace{First: 100 * time.Millisecond, Longest: time.Second}.Poll(c.Context(), 2*time.Minute, errors.New("it never holds that "+rule), func() (bool, error) {
		return holds(), nil
	}))
}

// checkPorts makes a cluster with one control plane, and tries what the engine relies on.
func checkPorts(t *testing.T, s store.Store) {
	c, ctx := checker{t}, t.Context()
	command := plan.Command{Request: plan.Apply{}, Words: []string{"apply"}}
	c.must(engine.Run(ctx, s, command, engine.Options{ReadyTimeout: 5 * time.Minute}))
	c.checkGit(s)
	d, err := load.Open(ctx, s, command)
	c.must(err)
	p, err := engine.Plan(ctx, d, command)
	c.must(err)
	workers := slices.DeleteFunc(slices.Clone(p.View.Machines), func(m cluster.Machine) bool { return m.Mark.Pool == api.ControlPlanePool })
	c.checkEtcd(p.View)
	c.checkNodes(p.View.Kube, workers[0].Ref)
	c.checkTalos(p, workers[0])
	c.checkRemoval(p, workers[1])
}

func (c checker) checkGit(s store.Store) {
	ctx := c.Context()
	lock, err := s.Lock(ctx, "contract")
	c.must(err)
	defer lock.Release(ctx)
	c.must(lock.Check(ctx))
	impatient, r := s, lock.Repo
	impatient.LockTimeout = time.Second
	_, err = impatient.Lock(ctx, "second")
	c.holds(errors.As(err, &repo.BusyError{}), "a second run is kept out")

	log, err := r.ClusterLog(ctx, "lab", nil, 2)
	c.must(err)
	c.holds(len(log) == 2 && log[0].Trailers["Pools-Result"] == "converged" && log[1].Trailers["Pools-Intent"] == "true", "the log has the newest commit first")
	_, err = r.ReadAt(ctx, log[1].Hash, cluster.OperationFile)
	c.must(err)
	_, err = r.ReadAt(ctx, "HEAD", cluster.OperationFile)
	c.holds(errors.Is(err, fs.ErrNotExist), "a deleted file does not exist")
	parent, err := r.Abbreviate(ctx, "HEAD~1")
	c.holds(err == nil && strings.HasPrefix(log[1].Hash, parent), "HEAD~1 is the commit before")
	_, err = r.Abbreviate(ctx, "HEAD~99")
	c.holds(err != nil, "an unknown revision is an error")

	text, err := r.ReadState(cluster.SnapshotFile)
	c.must(err)
	change := repo.Change{Subject: "again", Files: map[string][]byte{cluster.SnapshotFile: text}}
	recorded, err := r.Record(ctx, change)
	c.holds(err == nil && recorded.Hash == "", "the same content makes no commit")
	change.Always = true
	recorded, err = r.Record(ctx, change)
	c.holds(err == nil && recorded.Hash != "" && recorded.PushedTo == "origin/main", "Always commits and pushes")
}

func (c checker) checkEtcd(v *observe.View) {
	ctx, controlPlanes := c.Context(), cluster.ControlPlanes(v.Machines)
	node := v.TalosAPI.Node(controlPlanes[0])
	c.must(node.Bootstrap(ctx, false))
	c.holds(reflect.DeepEqual(v.TalosAPI.Etcd(ctx, controlPlanes), v.Etcd), "a second bootstrap changes nothing")
	c.holds(len(v.Etcd.Members) == 1 && v.Etcd.IsHealthyVoter(controlPlanes[0].Name) && node.IsHealthyVoter(ctx), "the control plane votes")
	c.holds(!v.TalosAPI.Etcd(ctx, nil).Known, "etcd is unknown if nobody is asked")
	check := talos.NewSnapshotCheck()
	c.must(node.Snapshot(ctx, check))
	_, err := check.Sum()
	c.must(err)
}

func (c checker) node(k ports.Kubernetes, name string) *cluster.Node {
	c.Helper()
	node, err := k.Node(c.Context(), name)
	c.must(err)
	return node
}

func (c checker) checkNodes(k ports.Kubernetes, m cluster.Ref) {
	ctx, other, absent := c.Context(), cluster.Ref{Name: m.Name, UUID: "other"}, cluster.Ref{Name: "absent", UUID: "absent"}
	c.holds(c.node(k, absent.Name) == nil && c.node(k, m.Name).UUID == m.UUID, "a Node is found by its name, and has its machine's UUID")
	c.must(errors.Join(k.Cordon(ctx, absent), k.Uncordon(ctx, absent), k.Release(ctx, absent), k.DeleteNode(ctx, absent)))
	c.holds(k.SetMetadata(ctx, absent, cluster.Metadata{}) != nil, "labels need a Node")
	c.must(errors.Join(k.Release(ctx, other), k.DeleteNode(ctx, other)))
	c.holds(k.Cordon(ctx, other) != nil && !c.node(k, m.Name).OurCordon, "another machine's Node is left alone")

	c.must(k.Cordon(ctx, m))
	c.holds(c.node(k, m.Name).Cordoned && c.node(k, m.Name).OurCordon, "a cordon shows as ours")
	c.must(k.Drain(ctx, m.Name, time.Minute, func(string) {}))
	c.must(k.Uncordon(ctx, m))
	c.holds(!c.node(k, m.Name).Cordoned && !c.node(k, m.Name).OurCordon, "our cordon is lifted")

	want := cluster.Metadata{Labels: map[string]string{cluster.PoolLabel: "pool", "rack": "a"}}
	c.must(k.SetMetadata(ctx, m, want))
	delete(want.Labels, "rack")
	c.must(k.SetMetadata(ctx, m, want))
	node := c.node(k, m.Name)
	c.holds(node.Metadata.Labels["rack"] == "" && slices.Equal(node.Owned.Labels, want.Keys().Labels) && node.ProviderID == m.NodeProviderID(), "a label that we set is ours to remove")

	before, err := k.Heartbeat(ctx, m.Name)
	c.must(err)
	c.await("a kubelet renews its lease", func() bool {
		now, err := k.Heartbeat(ctx, m.Name)
		return err == nil && now.After(before)
	})
}

func (c checker) checkTalos(p engine.Planned, m cluster.Machine) {
	ctx, node, impostor := c.Context(), p.View.TalosAPI.Node(m), m
	impostor.UUID = "other"
	_, err := p.View.TalosAPI.Node(impostor).BootID(ctx)
	c.holds(errors.Is(err, talos.ErrOtherMachine), "another machine at the address is told apart")

	running := p.View.Talos[m.Name]
	changed := bytes.Replace(running.Config, []byte("machine:\n"), []byte("machine:\n    env:\n        MARK: changed\n"), 1)
	same, err := node.NeedsReboot(ctx, running.Config)
	c.holds(err == nil && !same, "its own config takes no reboot")
	needs, err := node.NeedsReboot(ctx, changed)
	c.holds(err == nil && needs && talos.Rejected(node.Apply(ctx, changed)), "a config that takes a reboot is not applied")
	c.must(node.Stage(ctx, changed))
	now, err := node.Observe(ctx)
	c.holds(err == nil && bytes.Equal(now.Config, running.Config) && bytes.Contains(now.NextConfig, []byte("MARK")), "a staged config waits")

	before, err := node.BootID(ctx)
	c.must(errors.Join(err, p.View.Kube.Cordon(ctx, m.Ref), p.View.Kube.Drain(ctx, m.Name, time.Minute, func(string) {}), node.Reboot(ctx)))
	c.await("it boots with the staged config, and its Node reports that boot", func() bool {
		id, _ := node.BootID(ctx)
		now, _ := node.Observe(ctx)
		return id != before && c.node(p.View.Kube, m.Name).BootID == id && bytes.Contains(now.Config, []byte("MARK")) && now.NextConfig == nil
	})
	c.holds(c.node(p.View.Kube, m.Name).OurCordon, "a cordon outlasts a reboot")
}

func (c checker) checkRemoval(p engine.Planned, m cluster.Machine) {
	ctx, k := c.Context(), p.View.Kube
	c.must(errors.Join(k.Cordon(ctx, m.Ref), k.Drain(ctx, m.Name, time.Minute, func(string) {}), p.Directory.Provider.Stop(ctx, m.Ref)))
	_, err := p.View.TalosAPI.Node(m).Observe(ctx)
	c.holds(talos.Unreachable(err), "a machine that is off is unreachable")
	c.holds(c.node(k, m.Name).Ready, "its Node stays Ready for a while")
	c.await("its Node ceases to be Ready", func() bool { return !c.node(k, m.Name).Ready })
	c.must(errors.Join(k.Uncordon(ctx, m.Ref), k.Release(ctx, m.Ref)))
	c.holds(c.node(k, m.Name).OurCordon, "a release shows as our cordon")
	c.must(k.DeleteNode(ctx, m.Ref))
	c.holds(c.node(k, m.Name) == nil, "a deleted Node is gone")
}

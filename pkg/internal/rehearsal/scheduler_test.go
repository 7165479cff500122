package rehearsal_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

var (
	workloads = flag.Int("workloads", 16, "how many random workloads the scheduler gets")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

const highPriority = 1000

// randomWorld returns some nodes with pods, of which one or two die or go. Its names are its own, so that many can share a cluster.
func randomWorld(seed uint64) (w *world, namespace string) {
	w, namespace = &world{}, fmt.Sprint("seed", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	for i := range 3 + r.IntN(4) {
		n := w.addNode(fmt.Sprint(namespace, "-", i), int64(4+4*r.IntN(3)), "seed", namespace, zone, pick("x", "y", "z"), "disk", pick("ssd", "ssd", "hdd"))
		if r.IntN(6) == 0 {
			n.Spec.Taints = []corev1.Taint{{Key: "special", Effect: corev1.TaintEffectNoSchedule}}
		}
		if r.IntN(2) == 0 {
			n.Status.Allocatable[gpu] = resource.MustParse("2")
		}
		n.Status.Capacity = n.Status.Allocatable
	}
	used := map[string]corev1.ResourceList{}
	for a := range 3 + r.IntN(5) {
		app, cores := fmt.Sprint("app", a), []float64{0.25, 0.5, 1, 1.5, 2, 3, 5}[r.IntN(7)]
		// No kubelet keeps these Nodes Ready.
		edits := []func(*corev1.Pod){selects("seed", namespace), tolerates(corev1.TaintNodeNotReady), tolerates(corev1.TaintNodeUnreachable)}
		rules := []func(*corev1.Pod){
			selects("disk", "ssd"), tolerates("special"), needsGPU, hostPort, spreads(pick(zone, hostname)), avoids(app, pick(zone, hostname, hostname)),
			avoids(fmt.Sprint("app", r.IntN(a+1)), hostname), seeks(fmt.Sprint("app", r.IntN(a+1)), pick(zone, hostname)),
			func(p *corev1.Pod) { p.Spec.PriorityClassName, p.Spec.Priority = "high", new(int32(highPriority)) },
			func(p *corev1.Pod) {
				affinity(p).NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: requirement(zone, corev1.NodeSelectorOpNotIn, "z")}
			},
			func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests["memory"] = resource.MustParse("12Gi") },
		}
		for _, rule := range rules {
			if r.IntN(9) == 0 {
				edits = append(edits, rule)
			}
		}
		hasVolume := r.IntN(9) == 0
		for i := range 1 + r.IntN(3) {
			n, name := w.Nodes[r.IntN(len(w.Nodes))], fmt.Sprint(app, "-", i)
			w.addPod(name, n.Name, cores, edits...)
			p := &w.Pods[len(w.Pods)-1]
			if !take(used, n, p.Spec.Containers[0].Resources.Requests) {
				w.Pods = w.Pods[:len(w.Pods)-1]
			} else if hasVolume {
				w.addVolume(namespace+"-"+name, zone, n.Labels[zone])(p)
			}
		}
	}
	gone := []string{w.Nodes[0].Name, w.Nodes[1].Name}[:1+r.IntN(4)/3]
	w.wave([]cluster.Absence{cluster.Removed, cluster.Down}[r.IntN(2)], gone...)
	return w, namespace
}

// take books the requests on a node, if it has room.
func take(used map[string]corev1.ResourceList, n corev1.Node, requests corev1.ResourceList) bool {
	after := corev1.ResourceList{}
	maps.Copy(after, used[n.Name].DeepCopy())
	for name, amount := range requests {
		sum := after[name]
		sum.Add(amount)
		if after[name] = sum; sum.Cmp(n.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	used[n.Name] = after
	return true
}

// A trial plays one world on the real scheduler. The test is its pods' controller.
type trial struct {
	*world
	api       kubernetes.Interface
	namespace string
	random    *rand.Rand
}

func until(ctx context.Context, what string, holds func() (bool, error)) error {
	return wait.Pace{First: 100 * time.Millisecond, Longest: 500 * time.Millisecond}.Poll(ctx, 3*time.Minute, errors.New("it never holds that "+what), holds)
}

func (tr *trial) setUp(ctx context.Context) error {
	core, create := tr.api.CoreV1(), metav1.CreateOptions{}
	space := metav1.ObjectMeta{Name: tr.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}}
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: space}, create); err != nil {
		return err
	}
	owner, err := core.ServiceAccounts(tr.namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, create)
	if err != nil {
		return err
	}
	for i := range tr.Nodes {
		if _, err := core.Nodes().Create(ctx, &tr.Nodes[i], create); err != nil {
			return err
		}
	}
	for i := range tr.Volumes {
		if err := tr.bind(ctx, &tr.Volumes[i]); err != nil {
			return err
		}
	}
	for i := range tr.Pods {
		p := &tr.Pods[i]
		p.Namespace, p.OwnerReferences = tr.namespace, []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
		p.Spec.ServiceAccountName, p.Spec.TerminationGracePeriodSeconds = owner.Name, new(int64(0))
		if _, err := core.Pods(tr.namespace).Create(ctx, p, create); err != nil {
			return err
		}
	}
	return nil
}

func (tr *trial) bind(ctx context.Context, v *corev1.PersistentVolume) error {
	size, modes := corev1.ResourceList{"storage": resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	v.Spec.ClaimRef.Namespace, v.Spec.Capacity, v.Spec.AccessModes, v.Spec.Local = tr.namespace, size, modes, &corev1.LocalVolumeSource{Path: "/data"}
	claims := tr.api.CoreV1().PersistentVolumeClaims(tr.namespace)
	_, err := tr.api.CoreV1().PersistentVolumes().Create(ctx, v, metav1.CreateOptions{})
	if err == nil {
		// The annotation is all that the scheduler asks of a bound claim, and the controller may take 15 s to set it.
		_, err = claims.Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: v.Name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
			Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: v.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
		}, metav1.CreateOptions{})
	}
	return err
}

// play takes the nodes away, and returns where each pod ends. Pending pods are made again, which spares them the
// scheduler's backoff, until a round changes nothing.
func (tr *trial) play(ctx context.Context) (placed map[string]string, err error) {
	nodes, pods, gone := tr.api.CoreV1().Nodes(), tr.api.CoreV1().Pods(tr.namespace), map[string]bool{}
	for _, move := range tr.Waves[0] {
		if gone[move.Node] = true; move.Absence == cluster.Removed {
			err = nodes.Delete(ctx, move.Node, metav1.DeleteOptions{})
		} else {
			_, err = nodes.Patch(ctx, move.Node, "application/merge-patch+json", []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
		}
		if err != nil {
			return nil, err
		}
	}
	placed = map[string]string{}
	for _, p := range tr.Pods {
		placed[p.Name] = p.Spec.NodeName
	}
	for {
		var again []corev1.Pod
		for _, p := range tr.Pods {
			if node := placed[p.Name]; node == "" || gone[node] {
				if err := pods.Delete(ctx, p.Name, *metav1.NewDeleteOptions(0)); err != nil && !apierrors.IsNotFound(err) {
					return nil, err
				}
				p.Spec.NodeName = ""
				again = append(again, p)
			}
		}
		tr.random.Shuffle(len(again), func(i, j int) { again[i], again[j] = again[j], again[i] })
		for i := range again {
			if _, err := pods.Create(ctx, &again[i], metav1.CreateOptions{}); err != nil {
				return nil, err
			}
		}
		now, err := tr.awaitVerdicts(ctx)
		if err != nil || maps.Equal(now, placed) && !slices.ContainsFunc(slices.Collect(maps.Values(now)), func(node string) bool { return gone[node] }) {
			return now, err
		}
		placed = now
	}
}

func (tr *trial) awaitVerdicts(ctx context.Context) (placed map[string]string, _ error) {
	err := until(ctx, "the scheduler has judged each pod of "+tr.namespace, func() (bool, error) {
		list, err := tr.api.CoreV1().Pods(tr.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		placed = map[string]string{}
		for _, p := range list.Items {
			refused := slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
			if p.Spec.NodeName != "" {
				placed[p.Name] = p.Spec.NodeName
			} else if !refused || p.Status.NominatedNodeName != "" {
				return false, nil
			}
		}
		return true, nil
	})
	return placed, err
}

func (tr *trial) tearDown(ctx context.Context) error {
	return errors.Join(
		tr.api.CoreV1().Pods(tr.namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}),
		tr.api.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "seed=" + tr.namespace}),
	)
}

func startCluster(t *testing.T) kubernetes.Interface {
	lab := labtest.Start(t, "--workers", "0", "--boot-time", "100ms")
	for _, variable := range lab.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	if output, err := exec.CommandContext(t.Context(), "kubectl-pools", "apply", "-C", filepath.Join(lab.Dir, "repo")).CombinedOutput(); err != nil {
		t.Fatalf("apply: %v\n%s", err, output)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		t.Fatal(err)
	}
	config.QPS, config.WarningHandler, config.ContentType = -1, rest.NoWarnings{}, "application/vnd.kubernetes.protobuf"
	client := kubernetes.NewForConfigOrDie(config)
	high := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: highPriority}
	if _, err := client.SchedulingV1().PriorityClasses().Create(t.Context(), high, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	return client
}

// The scheduler's choices among equal nodes are random, so it may strand pods that have room. The reverse must not happen.
func TestAgreesWithTheScheduler(t *testing.T) {
	client := startCluster(t)
	trials, outcomes := make([]*trial, *workloads), make([]map[string]string, *workloads)
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(8)
	for i := range trials {
		seed := *firstSeed + uint64(i)
		tr := &trial{api: client, random: rand.New(rand.NewPCG(seed, 1))}
		tr.world, tr.namespace = randomWorld(seed)
		trials[i] = tr
		group.Go(func() (err error) {
			if err = tr.setUp(ctx); err == nil {
				outcomes[i], err = tr.play(ctx)
			}
			return errors.Join(err, tr.tearDown(ctx))
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}

	var stranding, sameVerdict, sameApps, named, certain int
	for i, tr := range trials {
		var pending, ours []string
		for _, p := range tr.Pods {
			if outcomes[i][p.Name] == "" {
				pending = append(pending, appOf(p.Name))
			}
		}
		stranded := rehearsal.Run(tr.Workloads, tr.Scenario)
		for _, s := range stranded {
			named, ours = named+1, append(ours, appOf(s.Pod))
			if !s.Contested {
				certain++
			}
			if node := outcomes[i][s.Pod]; node != "" && (!s.Contested || len(pending) == 0) {
				t.Errorf("%s: the scheduler has put %s on %s, which %s", tr.namespace, s.Pod, node, s.Reason)
			}
		}
		if len(pending) > 0 {
			stranding++
		}
		if len(pending) > 0 == (len(ours) > 0) {
			sameVerdict++
		}
		// A replica is as good as another.
		if slices.Equal(pending, ours) {
			sameApps++
		} else {
			t.Logf("%s: the scheduler strands %v, and the rehearsal %v", tr.namespace, pending, ours)
		}
	}
	t.Logf("%d workloads, of which the scheduler strands pods in %d. The rehearsal agrees on whether in %d, and on which in %d. It names %d pods, %d of them for certain",
		len(trials), stranding, sameVerdict, sameApps, named, certain)
	if 10*sameVerdict < 8*len(trials) || len(trials) >= 16 && (stranding == 0 || stranding == len(trials)) {
		t.Error("they agree too seldom, or the workloads are all of one kind")
	}
}

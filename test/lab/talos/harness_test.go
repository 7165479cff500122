package talos_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"github.com/google/uuid"
	"github.com/siderolabs/talos/pkg/machinery/client"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configpatcher"
	"github.com/siderolabs/talos/pkg/machinery/config/encoder"
	"github.com/siderolabs/talos/pkg/machinery/config/generate"
	"github.com/siderolabs/talos/pkg/machinery/config/machine"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/talos"
)

const (
	tools     = "../../../bin/tools"
	installer = "factory.invalid/nocloud-installer/new:v1.13.9"
	patience  = 90 * time.Second
)

func oldImage() guest.Image {
	return guest.Image{Version: "v1.12.6", Platform: "nocloud", Schematic: strings.Repeat("a", 64), Extensions: []string{"siderolabs/qemu-guest-agent"}}
}

func newImage() guest.Image {
	return guest.Image{Version: "v1.13.9", Platform: "nocloud", Schematic: strings.Repeat("b", 64)}
}

// A lab is a world with the secrets of one cluster. Host 100 is the VIP.
type lab struct {
	*talos.World
	t       *testing.T
	dir     string
	net     netip.Prefix
	secrets *generate.Input

	mu            sync.Mutex
	final, writes []string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLab(t *testing.T) *lab {
	if testing.Short() {
		t.Skip("it needs Kubernetes; make test-lab runs it")
	}
	t.Parallel()
	for _, name := range []string{"talosctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		_, err := os.Stat(filepath.Join(tools, name))
		check(t, err)
	}
	l := &lab{t: t, dir: t.TempDir()}
	for _, n := range rand.Perm(250) {
		if claim, err := net.Listen("tcp4", fmt.Sprintf("127.%d.0.1:8006", n+1)); err == nil {
			t.Cleanup(func() { _ = claim.Close() })
			l.net = netip.MustParsePrefix(fmt.Sprintf("127.%d.0.0/16", n+1))
			break
		}
	}
	if !l.net.IsValid() {
		t.Fatal("no loopback network is free")
	}
	record := func(list *[]string, text string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		*list = append(*list, text)
	}
	l.World = talos.NewWorld(talos.Options{
		Dir: l.dir, Tools: tools, Net: l.net, BootTime: 100 * time.Millisecond,
		Violation: func(text string) { record(&l.final, text) },
		Write:     func(_ context.Context, what string) func() { return func() { record(&l.writes, what) } },
		Installer: func(ref string) (guest.Image, error) {
			if ref != installer {
				return guest.Image{}, errors.New("not found")
			}
			return newImage(), nil
		},
	})
	t.Cleanup(func() {
		l.Close()
		if t.Failed() {
			l.showLogs()
		}
	})
	var err error
	l.secrets, err = generate.NewInput("test", "https://"+l.address(100)+":6443", "1.34.3", generate.WithVersionContract(config.TalosVersion1_12))
	check(t, err)
	talosconfig, err := l.secrets.Talosconfig()
	check(t, err)
	check(t, talosconfig.Save(filepath.Join(l.dir, "talosconfig")))
	return l
}

func (l *lab) showLogs() {
	own, _ := filepath.Glob(filepath.Join(l.dir, "*", "*", "*.log"))
	children, _ := filepath.Glob(filepath.Join(l.dir, "*", "*", "*", "*.log"))
	for _, name := range append(own, children...) {
		text, _ := os.ReadFile(name)
		l.t.Logf("%s:\n%s", name, text[max(0, len(text)-1500):])
	}
}

func (l *lab) recorded(list *[]string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(*list)
}

func (l *lab) address(host int) string {
	ip := l.net.Addr().As4()
	ip[2], ip[3] = byte(1+host/256), byte(host)
	return netip.AddrFrom4(ip).String()
}

func (l *lab) config(kind machine.Type, name string, patches ...string) []byte {
	base, err := l.secrets.Config(kind)
	check(l.t, err)
	text, err := base.EncodeBytes(encoder.WithComments(encoder.CommentsDisabled))
	check(l.t, err)
	patches = append(patches, "apiVersion: v1alpha1\nkind: HostnameConfig\nauto: \"off\"\nhostname: "+name)
	if kind.IsControlPlane() {
		patches = append(patches, "apiVersion: v1alpha1\nkind: Layer2VIPConfig\nlink: eth0\nname: "+l.address(100))
	}
	return patch(l.t, text, patches...)
}

func patch(t *testing.T, text []byte, patches ...string) []byte {
	for _, source := range patches {
		loaded, err := configpatcher.LoadPatch([]byte(source))
		check(t, err)
		out, err := configpatcher.Apply(configpatcher.WithBytes(text), []configpatcher.Patch{loaded})
		check(t, err)
		text, err = out.Bytes()
		check(t, err)
	}
	return text
}

func cidata(t *testing.T, userData []byte) []byte {
	path, workspace := filepath.Join(t.TempDir(), "cidata.iso"), t.TempDir()
	check(t, os.WriteFile(filepath.Join(workspace, "user-data"), userData, 0o600))
	image, err := os.Create(path)
	check(t, err)
	volume, err := iso9660.Create(file.New(image, false), 0, 0, 2048, workspace)
	check(t, err)
	check(t, volume.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "cidata"}))
	check(t, image.Close())
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

// A vm is a machine together with what a test needs to reach it.
type vm struct {
	guest.Machine
	lab           *lab
	name, address string
	config        []byte
	hardware      guest.Hardware
}

func (l *lab) start(name string, host int, image guest.Image, userData []byte) *vm {
	v := &vm{Machine: l.NewMachine(name, image), lab: l, name: name, address: l.address(host), config: userData}
	var cds [][]byte
	if userData != nil {
		cds = append(cds, cidata(l.t, userData))
	}
	v.hardware = guest.Hardware{
		UUID: uuid.NewString(), Cores: 2, MemoryMiB: 4096, DiskGiB: 20, CDs: func() [][]byte { return cds },
		NICs: []guest.NIC{{MAC: fmt.Sprintf("BC:24:11:00:%02X:%02X", host/256, host%256), Lease: netip.MustParsePrefix(v.address + "/16")}},
	}
	v.PowerOn(v.hardware)
	return v
}

func (l *lab) controlPlane(name string, host int, patches ...string) *vm {
	return l.start(name, host, oldImage(), l.config(machine.TypeControlPlane, name, patches...))
}

func (l *lab) worker(name string, host int, patches ...string) *vm {
	return l.start(name, host, oldImage(), l.config(machine.TypeWorker, name, patches...))
}

// client waits until the node answers.
func (v *vm) client(t *testing.T) *client.Client {
	t.Helper()
	talosconfig, err := v.lab.secrets.Talosconfig()
	check(t, err)
	var c *client.Client
	eventually(t, v.name+" answers", func(ctx context.Context) (err error) {
		if c, err = client.New(ctx, client.WithConfig(talosconfig), client.WithEndpoints(v.address)); err == nil {
			if _, err = c.Version(ctx); err != nil {
				_ = c.Close()
			}
		}
		return err
	})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (v *vm) refuses() bool {
	conn, err := net.Dial("tcp4", v.address+":50000")
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

func (v *vm) logged(t *testing.T, text string) {
	t.Helper()
	eventually(t, v.name+" logs "+text, func(context.Context) error {
		log, _ := os.ReadFile(filepath.Join(v.lab.dir, "nodes", v.name, "talos.log"))
		return unless(strings.Contains(string(log), text), string(log))
	})
}

// talosctl runs the real program with this node as its endpoint.
func (v *vm) talosctl(t *testing.T, nodes string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(tools, "talosctl"), append(args, "-e", v.address, "-n", nodes)...)
	cmd.Env = []string{"HOME=" + v.lab.dir, "TALOSCONFIG=" + filepath.Join(v.lab.dir, "talosconfig")}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (v *vm) kubernetes(t *testing.T) kubernetes.Interface {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if out, err := v.talosctl(t, v.address, "kubeconfig", path); err != nil {
		t.Fatal(err, out)
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", path)
	check(t, err)
	cfg.QPS, cfg.WarningHandler = -1, rest.NoWarnings{}
	return kubernetes.NewForConfigOrDie(cfg)
}

func eventually(t *testing.T, what string, condition func(context.Context) error) {
	t.Helper()
	deadline, tick := time.Now().Add(patience), time.Tick(100*time.Millisecond)
	for ; ; <-tick {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		err := condition(ctx)
		if cancel(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
	}
}

func unless(holds bool, seen any) error {
	if holds {
		return nil
	}
	return fmt.Errorf("saw %v", seen)
}

func contains(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Fatalf("want %q in: %v", part, text)
		}
	}
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

func isReady(node *corev1.Node) bool { return readiness(node) == corev1.ConditionTrue }

func awaitNode(t *testing.T, k kubernetes.Interface, name string, holds func(*corev1.Node) bool) (node *corev1.Node) {
	t.Helper()
	eventually(t, "the Node "+name+" is as wanted", func(ctx context.Context) (err error) {
		if node, err = k.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return unless(holds(node), node)
	})
	return node
}

// awaitPods waits until just that many pods match, all of them Ready and as wanted.
func awaitPods(t *testing.T, k kubernetes.Interface, selector string, count int, holds func(corev1.Pod) bool) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, selector+" runs", func(ctx context.Context) error {
		list, err := k.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		pods = list.Items
		return unless(len(pods) == count && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || !pod.Status.ContainerStatuses[0].Ready || (holds != nil && !holds(pod))
		}), pods)
	})
	return pods
}

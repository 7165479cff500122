package autoscaler

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
	"github.com/kubectl-pools/kubectl-pools/test/autoscalertest"
)

func TestServesOnlyClientsOfTheCurrentCA(t *testing.T) {
	dir := t.TempDir()
	files := TLSFiles{Cert: dir + "/tls.crt", Key: dir + "/tls.key", ClientCA: dir + "/ca.crt"}
	old := autoscalertest.Certificates(t, dir)
	for _, bad := range []TLSFiles{{files.Cert, files.Key, ""}, {files.Cert, files.Key, files.Key}, {files.ClientCA, files.Key, files.ClientCA}} {
		if bad.Check() == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s, ended := New(nil, nil), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() { ended <- s.Serve(ctx, listener, files) }()
	expect := func(what string, config *tls.Config, want codes.Code) {
		t.Helper()
		if _, err := autoscalertest.Dial(t, listener.Addr().String(), config).Try("NodeGroups"); status.Code(err) != want {
			t.Errorf("%s: got %v, want %s", what, err, want)
		}
	}
	expect("before the first look", old, codes.Unavailable)
	s.Observe(time.Now(), nil)
	expect("after it", old, codes.OK)
	expect("no certificate", &tls.Config{RootCAs: old.RootCAs}, codes.Unavailable)
	renewed := autoscalertest.Certificates(t, dir)
	expect("renewed", renewed, codes.OK)
	expect("the old CA's", &tls.Config{RootCAs: renewed.RootCAs, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &old.Certificates[0], nil
	}}, codes.Unavailable)
	stop()
	if err := <-ended; err != nil || s.pools != nil {
		t.Errorf("it ended with %v, and remembers %v", err, s.pools)
	}
}

func TestTemplateNodeHasTheFlavorsArchitecture(t *testing.T) {
	pool := &api.Pool{Name: "arm", InstanceType: "m7g.large", Autoscaling: &api.Autoscaling{Max: 1}}
	in := &plan.Input{Cluster: &api.Cluster{}, Observed: &cluster.Observed{}}
	in.Observed.Flavors = map[string]cluster.Size{"m7g.large": {Arch: "arm64"}}
	p := plan.Plan{Input: in, Membership: plan.Membership{{Pool: pool}}}
	if got := templateNode(p.Groups()[0]).Labels[corev1.LabelArchStable]; got != "arm64" {
		t.Errorf("the architecture is %s", got)
	}
}

func TestTemplateNode(t *testing.T) {
	node := templateNode(plan.Group{
		Cluster: &api.Cluster{Name: "lab"}, Size: cluster.Size{Cores: 4, Memory: 8, Disk: 50, GPUs: 2}, Zone: "az1",
		Pool: &api.Pool{Name: "gpu", MaxPods: 30, Tags: map[string]string{"workload": "ml"}, Taints: []api.Taint{{Key: "gpu", Effect: "NoSchedule"}}},
	})
	list := func(r corev1.ResourceList) string {
		return fmt.Sprint(r.Cpu(), r.Memory(), r.StorageEphemeral(), r.Pods(), r.Name(gpuResource, ""))
	}
	for got, want := range map[string]string{
		list(node.Status.Capacity):     "4 8Gi 50Gi 30 2",
		list(node.Status.Allocatable):  "3950m 7708Mi 45824Mi 30 2",
		node.Spec.Taints[0].ToString(): "gpu:NoSchedule",
		fmt.Sprint(node.Labels): "map[kubectl-pools/pool:gpu kubernetes.io/arch:amd64 kubernetes.io/hostname:lab-gpu-template " +
			"kubernetes.io/os:linux nvidia.com/gpu.present:true topology.kubernetes.io/zone:az1 workload:ml]",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

//go:build linux

package e2e

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	ca "github.com/kubectl-pools/kubectl-pools/test/autoscalertest"
)

func TestAutoscaler(t *testing.T) {
	t.Parallel()
	w := ca.Start(t, "2s")
	wanted := w.Shell("git hash-object cluster.yaml")
	expect := func(what string, got, want any) {
		t.Helper()
		if got != want {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
	code := func(_ ca.Message, err error) codes.Code { return status.Code(err) }
	machines := func(pool string) string {
		var names []string
		for _, m := range w.Lab.Inspect().Machines {
			if number, found := strings.CutPrefix(m.Name, "lab-"+pool+"-"); found {
				names = append(names, number)
			}
		}
		return strings.Join(slices.Sorted(slices.Values(names)), " ")
	}
	settle := func(pool string, size int) {
		t.Helper()
		ca.Await(t, "pool "+pool+" to settle", func() bool {
			expect("the target of "+pool, w.Target(pool), size)
			return len(w.Instances(pool, ca.Running)) == size && len(w.Instances(pool, ca.Deleting)) == 0
		})
	}
	grow := func(by int) (ca.Message, error) {
		return w.Try("NodeGroupIncreaseSize", ca.Number(1, by), ca.Text(2, "gpu"))
	}

	stranger := ca.Dial(t, w.Address, &tls.Config{RootCAs: w.TLS.RootCAs})
	expect("a call without a certificate", code(stranger.Try("NodeGroupIncreaseSize", ca.Number(1, 1), ca.Text(2, "gpu"))), codes.Unavailable)

	// One loop of the autoscaler.
	w.Call("Refresh")
	groups := w.Call("NodeGroups").All(1)
	expect("groups", len(groups), 2)
	expect("the first group", [3]any{string(groups[0].At(1)), groups[0].Int(2), groups[0].Int(3)}, [3]any{"gpu", 0, 4})
	expect("the group of a worker", string(w.Call("NodeGroupForNode", w.NodeNamed("lab-worker-01")).At(1, 1)), "worker")
	controlPlane := w.NodeNamed(w.Shell("kubectl get nodes -l node-role.kubernetes.io/control-plane -o jsonpath={.items[0].metadata.name}"))
	expect("the group of the control plane", string(w.Call("NodeGroupForNode", controlPlane).At(1, 1)), "")
	expect("the GPU label", string(w.Call("GPULabel").At(1)), "nvidia.com/gpu.present")
	w.Call("GetAvailableGPUTypes")
	expect("options", code(w.Try("NodeGroupGetOptions", ca.Text(1, "gpu"))), codes.Unimplemented)
	answer := w.Call("NodeGroupTemplateNodeInfo", ca.Text(1, "gpu"))
	expect("the template's old field", string(answer.At(1)), string(answer.At(2)))
	var template corev1.Node
	expect("decoding the template", template.Unmarshal(answer.At(2)), nil)
	expect("the template's label", template.Labels["workload"], "gpu")
	expect("the target", w.Target("gpu"), 0)
	expect("growing past max", code(grow(5)), codes.OutOfRange)
	expect("growing", code(grow(3)), codes.OK)
	expect("instances on their way", len(w.Instances("gpu", ca.Creating)), 3)
	settle("gpu", 3)
	w.Shell("kubectl wait node lab-gpu-01 lab-gpu-02 lab-gpu-03 --for condition=Ready --timeout 1m")
	expect("the cores", w.Shell("kubectl get node lab-gpu-01 -o jsonpath={.status.capacity.cpu}"), template.Status.Capacity.Cpu().String())

	middle := w.NodeNamed("lab-gpu-02")
	expect("deleting another pool's node", code(w.Try("NodeGroupDeleteNodes", middle, w.NodeNamed("lab-worker-01"), ca.Text(2, "gpu"))), codes.InvalidArgument)
	expect("decreasing past the machines", code(w.Try("NodeGroupDecreaseTargetSize", ca.Number(1, -1), ca.Text(2, "gpu"))), codes.FailedPrecondition)
	for range 2 {
		w.Call("NodeGroupDeleteNodes", middle, ca.Text(2, "gpu"))
		w.Call("NodeGroupDeleteNodes", middle, ca.Text(2, "gpu"))
		settle("gpu", 2)
	}
	w.Shell("kubectl pools apply --lock-timeout 1m")
	expect("machines after apply", machines("gpu"), "01 03")

	// The name is used again while another pool's drain is blocked, and the old request does not reach the new machine.
	w.BlockDrain()
	expect("growing during the drain", code(grow(1)), codes.OK)
	settle("gpu", 3)
	w.Call("NodeGroupDeleteNodes", middle, ca.Text(2, "gpu"))
	expect("the target after a late repetition", w.Target("gpu"), 3)
	expect("workers during the drain", machines("worker"), "01 02")
	expect("going below min", code(w.Try("NodeGroupDeleteNodes", w.NodeNamed("lab-worker-01"), ca.Text(2, "worker"))), codes.OutOfRange)
	w.Shell("kubectl delete pdb cart")
	settle("worker", 1)

	w.Shell("kubectl pools apply --lock-timeout 1m")
	expect("machines", machines("gpu")+", "+machines("worker"), "01 02 03, 01")
	expect("cluster.yaml", w.Shell("git hash-object cluster.yaml"), wanted)
	w.Shell(`git -C ../remote.git log --format=%s main | grep -x 'lab: autoscale gpu 0 -> 3'`)
	w.Call("Cleanup")
}

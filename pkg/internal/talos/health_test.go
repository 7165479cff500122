package talos

import "testing"

func TestFailuresInTheControllersLog(t *testing.T) {
	entry := func(at, level, message, controller, more string) string {
		return "2026-01-05T10:00:" + at + "Z " + level + " " + message + ` {"component": "controller-runtime", "controller": "` + controller + `"` + more + "}\n"
	}
	const kubelet, debug, failure = "k8s.KubeletSpecController", "\x1b[35mDEBUG\x1b[0m", "\x1b[31mERROR\x1b[0m"
	failed := entry("01.000", failure, "controller failed", kubelet, `, "error": "1 error occurred:\n\t* unknown field \"maxPod\"\n"`) +
		entry("01.001", debug, "restarting controller in 1s", kubelet, "")
	want := []Failure{{Controller: kubelet, Cause: `1 error occurred: * unknown field "maxPod"`, At: "2026-01-05T10:00:01.000Z"}}
	expectEqual(t, failuresIn("cut off}\n"+failed), want)
	expectEqual(t, failuresIn(failed+entry("02.000", debug, "controller starting", "k8s.Other", "")), want)
	expectEqual(t, len(failuresIn(failed+entry("02.000", debug, "controller starting", kubelet, ""))), 0)
}

func TestAMissedHealthCheckOfAnotherServiceIsNoProblem(t *testing.T) {
	expectEqual(t, essentialsIn("containerd not healthy"), "")
	expectEqual(t, essentialsIn("cri not healthy, etcd not healthy, kubelet not running"), "etcd not healthy, kubelet not running")
}

func TestLastError(t *testing.T) {
	for log, want := range map[string]string{
		"":                 "",
		"started\nended\n": "ended",
		"Error: unknown flag: --x\nUsage:\n  --y string\n": "Error: unknown flag: --x",
	} {
		expectEqual(t, lastError(log), want)
	}
}

func TestNewImages(t *testing.T) {
	const all = "kubelet: {image: 'k:2'}}\ncluster: {apiServer: {image: 'a:2'}, scheduler: {image: 's:1'}, proxy: {image: 'p:2', disabled: true}}"
	have := []byte("cluster: {scheduler: {image: 's:1'}}")
	got, err := NewImages(have, []byte("machine: {type: controlplane, "+all))
	check(t, err)
	expectEqual(t, got, []Image{{Reference: "a:2"}, {Reference: "k:2", System: true}})
	got, err = NewImages(have, []byte("machine: {type: worker, "+all))
	check(t, err)
	expectEqual(t, got, []Image{{Reference: "k:2", System: true}})
}

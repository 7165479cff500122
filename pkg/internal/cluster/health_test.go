package cluster

import "testing"

func TestStaticPodProblem(t *testing.T) {
	second := map[string]string{"config-version": "2"}
	runs := StaticPod{Revision: second, Containers: []string{"new"}}
	for _, tt := range []struct {
		name   string
		pod    StaticPod
		mirror *MirrorPod
		want   string
	}{
		{"ready", runs, &MirrorPod{Annotations: second, Container: "new", Ready: true}, ""},
		{"starting", runs, &MirrorPod{Annotations: second, Container: "new"}, "pod is not ready"},
		{"the config before", runs, &MirrorPod{Annotations: map[string]string{"config-version": "1"}, Container: "new", Ready: true}, "pod has not taken up its config"},
		{"the boot before", runs, &MirrorPod{Annotations: second, Container: "old", Ready: true}, "pod has not been reported since it started"},
		{"crashing", StaticPod{}, &MirrorPod{Waiting: "CrashLoopBackOff"}, "pod does not run (CrashLoopBackOff)"},
		{"runs while Kubernetes is down", runs, nil, ""},
		{"between two crashes", StaticPod{Containers: []string{"new"}, Unready: true}, nil, "pod is not ready"},
		{"down with Kubernetes", StaticPod{}, nil, "pod does not run"},
	} {
		var mirrors map[string]MirrorPod
		if tt.mirror != nil {
			mirrors = map[string]MirrorPod{"pod-node": *tt.mirror}
		}
		if got := StaticPodProblem("node", map[string]StaticPod{"pod": tt.pod}, mirrors); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

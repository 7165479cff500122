package rehearsal_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/rehearsal"
)

// hundredNodes has 3,000 pods of 300 apps, which ask for that share of the cores. A third spread, or avoid each other.
func hundredNodes(load float64) (w *world, names []string) {
	w = &world{}
	for i := range 100 {
		names = append(names, fmt.Sprint("node-", i))
		w.addNode(names[i], 30, zone, fmt.Sprint("zone-", i%3))
	}
	for i := range 3000 {
		app := i / 10
		edits := []func(*corev1.Pod){priority(int32(app % 4))}
		switch app % 6 {
		case 0:
			edits = append(edits, spreads(zone))
		case 1:
			edits = append(edits, avoids(fmt.Sprint("app", app), hostname))
		}
		w.addPod(fmt.Sprintf("app%d-%d", app, i), names[i%100], load*[]float64{0.25, 0.75, 2}[app%3], edits...)
	}
	return w, names
}

func BenchmarkRehearsal(b *testing.B) {
	for _, tt := range []struct {
		name    string
		load    float64
		absence cluster.Absence
		nodes   int
		strands bool
	}{
		{"remove one", 0.7, cluster.Removed, 1, false},
		{"reboot all", 0.7, cluster.Rebooted, 100, false},
		{"reboot all of a full cluster", 1, cluster.Rebooted, 100, true},
		{"remove half", 0.7, cluster.Removed, 50, true},
	} {
		b.Run(tt.name, func(b *testing.B) {
			w, names := hundredNodes(tt.load)
			for _, name := range names[:tt.nodes] {
				w.wave(tt.absence, name)
			}
			for b.Loop() {
				if stranded := rehearsal.Run(w.Workloads, w.Scenario); len(stranded) > 0 != tt.strands {
					b.Fatalf("%d pods are stranded", len(stranded))
				}
			}
			if each := b.Elapsed() / time.Duration(b.N); each > time.Second {
				b.Errorf("a rehearsal takes %s, and the goal is under a second", each)
			}
		})
	}
}

package plan_test

import (
	"fmt"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/plan"
)

// BenchmarkPlan reports the time per node, which should be about the same at each size.
func BenchmarkPlan(b *testing.B) {
	for _, scenario := range []struct {
		name  string
		given func(w *world, nodes int)
	}{
		{"converged", func(*world, int) {}},
		{"grow", func(w *world, nodes int) { *w = *healthy(3, nodes/2); w.scale("w", nodes) }},
		{"remove", func(w *world, _ int) { w.each("w", func(m *vm) { w.remove(shorten(m.Name), false) }) }},
		{"replace", func(w *world, nodes int) { w.budget("w", nodes/4, 0); w.replacePool("w") }},
		{"upgrade", func(w *world, _ int) { w.Cluster.Talos.Version, w.Cluster.Kubernetes.Version = talosNext, kubeNext }},
		{"refused", func(w *world, _ int) { w.kubeDown = true; w.scale("w", 0) }},
		{"pools", func(w *world, nodes int) {
			*w = *healthy(3, 0)
			for i := range nodes / 10 {
				w.addPool(fmt.Sprint("p", i), 10)
			}
			w.Cluster.Talos.Version = talosNext
		}},
	} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/%d", scenario.name, nodes), func(b *testing.B) {
				w := healthy(3, nodes)
				scenario.given(w, nodes)
				in := w.observe()
				findings := w.answer(in, plan.NewMembership(in))
				for b.Loop() {
					plan.Make(in, plan.NewMembership(in), findings).Review(plan.Checks{})
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*nodes), "ns/node")
			})
		}
	}
}

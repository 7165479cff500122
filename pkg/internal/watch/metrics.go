package watch

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics is an Observer that counts for Prometheus.
type metrics struct {
	registry                  *prometheus.Registry
	passes, failures          prometheus.Counter
	lastSuccess, held, leader prometheus.Gauge
	wanted, ready             *prometheus.GaugeVec
	acts                      map[Reason]prometheus.Counter
	// pools are those that the gauges name.
	pools map[string]bool
}

func newMetrics() *metrics {
	const prefix = "kubectl_pools_"
	m := &metrics{registry: prometheus.NewRegistry(), acts: map[Reason]prometheus.Counter{}}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	gauge := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: prefix + name, Help: help}
	}
	m.passes = with.NewCounter(counter("passes_total", "Passes that have ended."))
	m.failures = with.NewCounter(counter("pass_failures_total", "Passes in which something failed."))
	m.lastSuccess = with.NewGauge(gauge("last_success_timestamp_seconds", "When a pass last ended with no failure."))
	m.held = with.NewGauge(gauge("commit_held", "1 while the newest commit is invalid, refused or waits for a person."))
	m.leader = with.NewGauge(gauge("leader", "1 while this process acts, 0 while it stands by."))
	m.wanted = with.NewGaugeVec(gauge("nodes_wanted", "Nodes that a pool should have."), []string{"pool"})
	m.ready = with.NewGaugeVec(gauge("nodes_ready", "Nodes of a pool that are Ready. Absent while that is unknown."), []string{"pool"})
	for _, act := range []struct {
		name, help       string
		success, failure Reason
	}{
		{"applies_total", "Runs that followed git or repaired drift.", Applied, ApplyFailed},
		{"heals_total", "Replacements of unhealthy nodes.", Healed, HealFailed},
		{"autoscales_total", "Runs for the autoscaler.", Scaled, ScaleFailed},
		{"backups_total", "Backups of etcd.", BackedUp, BackupFailed},
	} {
		results := with.NewCounterVec(counter(act.name, act.help), []string{"result"})
		m.acts[act.success], m.acts[act.failure] = results.WithLabelValues("success"), results.WithLabelValues("failure")
	}
	return m
}

func (m *metrics) Happened(e Event) {
	if counter := m.acts[e.Reason]; counter != nil {
		counter.Inc()
	}
}

func (m *metrics) Passed(p Pass) {
	defer m.passes.Inc()
	if p.Err != nil {
		m.failures.Inc()
	} else {
		m.lastSuccess.SetToCurrentTime()
	}
	if p.Held {
		m.held.Set(1)
	} else if p.Plan != nil {
		m.held.Set(0)
	}
	if p.Plan == nil || !p.Plan.Input.Observed.Kubernetes.Known {
		m.ready.Reset()
	}
	if p.Plan == nil {
		return
	}

	view, ready := p.Plan.Input.Observed, map[string]int{}
	for _, machine := range view.Machines {
		if view.Unhealthy(&machine) == "" {
			ready[machine.Mark.Pool]++
		}
	}
	gone := m.pools
	m.pools = map[string]bool{}
	for _, pool := range p.Plan.Input.Cluster.Pools() {
		if pool.External {
			continue
		}
		m.pools[pool.Name] = true
		delete(gone, pool.Name)
		m.wanted.WithLabelValues(pool.Name).Set(float64(pool.Count))
		if view.Kubernetes.Known {
			m.ready.WithLabelValues(pool.Name).Set(float64(ready[pool.Name]))
		}
	}
	for pool := range gone {
		m.wanted.DeleteLabelValues(pool)
		m.ready.DeleteLabelValues(pool)
	}
}

// standBy drops what only a process that looks at the cluster can know.
func (m *metrics) standBy() {
	m.leader.Set(0)
	m.held.Set(0)
	m.wanted.Reset()
	m.ready.Reset()
}

package watch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/autoscaler"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A Service runs a Watcher for good: with a log, metrics, probes, Events, leader election and the autoscaler's server.
type Service struct {
	Watcher *Watcher
	Log     *Log
	// Listen is the address of the metrics and probes, and AutoscalerAddress that of the autoscaler's server. Empty is off.
	Listen, AutoscalerAddress string
	AutoscalerTLS             autoscaler.TLSFiles
	// Election is nil if the git lock alone keeps two processes apart.
	Election *Election

	metrics *metrics
	events  *recorder
	scaler  *autoscaler.Scaler
	// blind means that the last pass could not look at the cluster.
	started, blind atomic.Bool
}

// Run returns nil once ctx has ended and the runs under way have recorded their results.
func (s *Service) Run(ctx context.Context) error {
	host, _ := os.Hostname()
	identity := fmt.Sprintf("%s_%.8s", host, rand.Text())
	w := s.Watcher
	w.Env.Report, w.Observer = s.Log, s
	cluster := &connection{env: w.Env}
	s.metrics = newMetrics()
	s.events = &recorder{cluster: cluster, log: s.Log, instance: identity, queue: make(chan *corev1.Event, eventBacklog)}
	if s.AutoscalerAddress != "" {
		if err := s.AutoscalerTLS.Check(); err != nil {
			return err
		}
		s.scaler = autoscaler.New(w.Autoscale, s.Log.Mask)
		w.Groups = s.scaler.Observe
	}

	group, ctx := errgroup.WithContext(ctx)
	if s.Listen != "" {
		listener, err := net.Listen("tcp", s.Listen)
		if err != nil {
			return hint.With(fmt.Errorf("serve metrics: %w", err), "choose another address with --listen")
		}
		s.Log.Info("serving metrics and probes", "address", listener.Addr().String())
		server := &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
		// It answers until the runs have ended.
		defer func() { _ = server.Close() }()
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				s.Log.Error("stopped serving metrics and probes", "error", err)
			}
		}()
	}
	s.Log.Info("watching", "cluster", w.Env.Home.Name, "interval", w.Interval.String(), "version", w.Env.Version)
	group.Go(func() error {
		s.events.deliver(ctx)
		return nil
	})
	group.Go(func() error {
		if s.Election != nil {
			return s.campaign(ctx, cluster, identity)
		}
		s.started.Store(true)
		return s.lead(ctx)
	})
	defer s.Log.Info("stopped")
	return group.Wait()
}

// lead acts until ctx ends. The autoscaler's port is open only meanwhile, which is how its client finds the leader.
func (s *Service) lead(ctx context.Context) error {
	s.metrics.leader.Set(1)
	defer s.metrics.standBy()
	defer s.blind.Store(false)
	group, ctx := errgroup.WithContext(ctx)
	if s.scaler != nil {
		listener, err := net.Listen("tcp", s.AutoscalerAddress)
		if err != nil {
			return hint.With(fmt.Errorf("serve the autoscaler: %w", err), "choose another address with --autoscaler-address")
		}
		s.Log.Info("serving the autoscaler", "address", listener.Addr().String())
		group.Go(func() error { return s.scaler.Serve(ctx, listener, s.AutoscalerTLS) })
	}
	s.Watcher.Run(ctx)
	return group.Wait()
}

// Passed is the Watcher's to call.
func (s *Service) Passed(p Pass) {
	s.blind.Store(p.Plan == nil)
	s.metrics.Passed(p)
	s.Log.Passed(p)
}

// Happened is the Watcher's to call.
func (s *Service) Happened(e Event) {
	s.metrics.Happened(e)
	s.events.Happened(e)
	s.Log.Happened(e)
}

func (s *Service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	// A restart cures no outage and would cut a drain short, so only a process that does not answer is unhealthy.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case !s.started.Load():
			http.Error(w, "starting", http.StatusServiceUnavailable)
		case s.blind.Load():
			http.Error(w, "the last pass could not look at the cluster; the log says why", http.StatusServiceUnavailable)
		default:
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

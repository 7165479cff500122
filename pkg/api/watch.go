package api

import (
	"fmt"
	"time"
)

// Health says when watch replaces a pool's nodes.
type Health struct {
	// `watch` powers unhealthy machines off and replaces them. Not with `machines` or `external`.
	// Default: `false`.
	AutoHeal bool `json:"auto_heal"`
	// How long a Node may be not Ready.
	// Default: `5m`.
	UnhealthyTimeout time.Duration `json:"unhealthy_timeout"`
	// How long a machine may have no Node; `0` for no limit.
	// Default: `10m`.
	StartupTimeout time.Duration `json:"startup_timeout"`
	// Healing stops while more of the pool's nodes than this are not healthy, even within their timeouts. A percentage is rounded down,
	// but always allows one.
	// Default: `40%`.
	MaxUnhealthy Amount `json:"max_unhealthy"`
	// Such as `[3-5]`, in place of `max_unhealthy`: heal only while that many are not healthy.
	UnhealthyRange *CountRange `json:"unhealthy_range,omitempty"`
}

// A CountRange is written [3-5], and includes both ends.
type CountRange struct{ Min, Max int }

// MarshalText writes the range as the file spells it.
func (r CountRange) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "[%d-%d]", r.Min, r.Max), nil
}

// Autoscaling is the range within which cluster-autoscaler sizes a pool.
type Autoscaling struct {
	// The fewest nodes, from 0 up.
	// Required.
	Min int `json:"min"`
	// The most nodes. Addresses and names must suffice for that many.
	// Required.
	Max int `json:"max"`
}

// EtcdBackup has watch back etcd up.
type EtcdBackup struct {
	// The time between two backups, such as `6h`.
	// Required.
	Interval time.Duration `json:"interval"`
	// `s3://BUCKET/PREFIX`, or a directory, absolute or relative to the cluster directory.
	// Default: the clone's own backup folder.
	Destination string `json:"destination,omitempty"`
	// How many scheduled backups to keep; at least 1.
	// Default: `7`.
	Keep int `json:"keep"`
}

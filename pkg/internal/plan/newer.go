package plan

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/mod/semver"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// NewerVersions returns where the cluster can go from the versions in its snapshot. Offered are the Image Factory's
// versions of Talos, and known tells those whose rules this release has.
func NewerVersions(in *Input, offered []api.Version, known func(api.Version) bool) api.Versions {
	l := newLadder(in, offered, known)
	versions := api.Versions{
		Cluster:    in.Cluster.Name,
		Talos:      sortOut(l.talos(), l.newerTalos(), l.againstTalos),
		Kubernetes: sortOut(l.kubernetes(), []api.Version{l.nextKubernetes()}, l.againstKubernetes),
		Path:       []api.VersionStep{},
	}
	for step, more := l.climb(); more; step, more = l.climb() {
		versions.Path = append(versions.Path, step)
	}
	return versions
}

func sortOut(current api.Version, newer []api.Version, against func(api.Version) string) api.NewerVersions {
	sorted := api.NewerVersions{Current: current, Next: []api.Version{}, Blocked: []api.BlockedVersion{}}
	for _, v := range newer {
		if reason := against(v); reason != "" {
			sorted.Blocked = append(sorted.Blocked, api.BlockedVersion{Version: v, Reason: reason})
		} else {
			sorted.Next = append(sorted.Next, v)
		}
	}
	return sorted
}

// A ladder has the versions of each pool, as they are after the steps so far.
type ladder struct {
	in    *Input
	known func(api.Version) bool
	// releases has the newest release of each series of Talos, oldest first.
	releases []api.Version
	pools    []*poolVersions
}

type poolVersions struct {
	*api.Pool
	talos, kubernetes api.Version
}

func newLadder(in *Input, offered []api.Version, known func(api.Version) bool) *ladder {
	releases := slices.DeleteFunc(slices.Clone(offered), func(v api.Version) bool {
		return semver.Canonical(string(v)) != string(v) || v == "" || semver.Prerelease(string(v)) != ""
	})
	slices.SortFunc(releases, func(a, b api.Version) int { return semver.Compare(string(b), string(a)) })
	releases = slices.CompactFunc(releases, func(a, b api.Version) bool { return cluster.Series(a) == cluster.Series(b) })
	slices.Reverse(releases)

	l := &ladder{in: in, known: known, releases: releases}
	for _, pool := range in.Cluster.Pools() {
		if pool.External {
			continue
		}
		var talos, kubernetes api.Version
		for _, m := range in.Snapshot.Machines {
			if m.Pool == pool.Name {
				talos, kubernetes = cluster.Oldest(talos, m.Talos), cluster.Oldest(kubernetes, m.Kubernetes)
			}
		}
		l.pools = append(l.pools, &poolVersions{pool, cmp.Or(talos, TalosVersion(in.Cluster, pool)), cmp.Or(kubernetes, KubernetesVersion(in.Cluster, pool))})
	}
	return l
}

// talos and kubernetes return the oldest version of the pools that have none of their own.
func (l *ladder) talos() (oldest api.Version) {
	for _, p := range l.pools {
		if p.TalosVersion == "" {
			oldest = cluster.Oldest(oldest, p.talos)
		}
	}
	return cmp.Or(oldest, l.in.Cluster.Talos.Version)
}

func (l *ladder) kubernetes() (oldest api.Version) {
	for _, p := range l.pools {
		if p.KubernetesVersion == "" {
			oldest = cluster.Oldest(oldest, p.kubernetes)
		}
	}
	return cmp.Or(oldest, l.in.Cluster.Kubernetes.Version)
}

func (l *ladder) newerTalos() []api.Version {
	return slices.DeleteFunc(slices.Clone(l.releases), func(v api.Version) bool { return !cluster.Older(l.talos(), v) })
}

func (l *ladder) nextKubernetes() api.Version {
	return api.Version(fmt.Sprintf("v1.%d", cluster.Minor(l.kubernetes())+1))
}

// againstTalos returns what stands in the way of a version, or "".
func (l *ladder) againstTalos(v api.Version) string {
	if !l.known(v) && cluster.Series(v) != cluster.Series(l.talos()) {
		return fmt.Sprintf("this release does not know Talos %s; upgrade the plugin first", cluster.Series(v))
	}
	for _, p := range l.pools {
		switch {
		case p.TalosVersion != "" || !cluster.Older(p.talos, v):
		case l.in.Upgradable(p.talos, v) != nil:
			return fmt.Sprintf("it cannot be installed over Talos %s in pool %s", p.talos, p.Name)
		case l.in.Supports(v, p.kubernetes) != nil:
			return fmt.Sprintf("it cannot run Kubernetes %s in pool %s", cluster.Series(p.kubernetes), p.Name)
		}
	}
	return ""
}

// againstKubernetes does the same for a minor version.
func (l *ladder) againstKubernetes(minor api.Version) string {
	if !slices.ContainsFunc(l.pools, func(p *poolVersions) bool { return p.KubernetesVersion == "" }) {
		return "every pool has a kubernetes_version of its own"
	}
	if live := l.in.Snapshot.External; l.in.isExternal() && live == nil {
		return "the external control plane's version is not known before the first apply"
	} else if l.in.isExternal() && cluster.Minor(live.Kubernetes) < cluster.Minor(minor) {
		return fmt.Sprintf("the external control plane runs %s", live.Kubernetes)
	}
	for _, p := range l.pools {
		switch {
		case p.KubernetesVersion != "":
			if !l.in.isExternal() && cluster.Minor(minor)-cluster.Minor(p.kubernetes) > maxKubeletLag {
				return fmt.Sprintf("it is more than %d minor versions ahead of the kubernetes_version of pool %s", maxKubeletLag, p.Name)
			}
		case !l.known(p.talos):
			return fmt.Sprintf("this release does not know which Kubernetes Talos %s runs", cluster.Series(p.talos))
		case l.in.Supports(p.talos, minor+".0") != nil:
			return fmt.Sprintf("Talos %s in pool %s cannot run it", cluster.Series(p.talos), p.Name)
		}
	}
	return ""
}

// climb takes one step. It skips no series of Talos, since there is no way back over two.
func (l *ladder) climb() (api.VersionStep, bool) {
	newer := l.newerTalos()
	if len(newer) > 1 && cluster.Series(newer[0]) == cluster.Series(l.talos()) && l.againstTalos(newer[1]) == "" {
		newer = newer[1:]
	}
	if len(newer) > 0 && l.againstTalos(newer[0]) == "" && slices.ContainsFunc(l.pools, func(p *poolVersions) bool { return p.TalosVersion == "" }) {
		for _, p := range l.pools {
			if p.TalosVersion == "" {
				p.talos = newer[0]
			}
		}
		return api.VersionStep{Key: "talos.version", Version: newer[0]}, true
	}
	minor := l.nextKubernetes()
	if l.againstKubernetes(minor) != "" {
		return api.VersionStep{}, false
	}
	for _, p := range l.pools {
		if p.KubernetesVersion == "" && cluster.Older(p.kubernetes, minor) {
			p.kubernetes = minor + ".0"
		}
	}
	return api.VersionStep{Key: "kubernetes.version", Version: minor}, true
}

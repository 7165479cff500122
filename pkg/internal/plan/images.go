package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/config"
)

// A Catalog is what the Image Factory says of a Talos version.
type Catalog struct {
	Extensions []string
	// Missing means that it has no such version, and Problem says why it has not answered.
	Missing bool
	Problem string
}

// NewImages returns the pools in scope whose image no machine runs. The others need no factory.
func (p *Plan) NewImages() []*api.Pool {
	running := map[string]bool{}
	for _, t := range p.Input.Observed.Talos {
		running[string(t.Version)+t.Schematic] = true
	}
	return slices.DeleteFunc(p.Input.Cluster.Pools(), func(pool *api.Pool) bool {
		image := p.Findings.Images[pool.Name]
		return pool.External || !p.Input.Covers(pool.Name) || running[string(image.Version)+image.Schematic]
	})
}

// NeedsImage reports whether a step makes or upgrades a machine of the pool.
func (p *Plan) NeedsImage(pool *api.Pool) bool {
	return slices.ContainsFunc(p.Steps(), func(s Step) bool {
		return s.Pool == pool.Name && (s.Install || s.Action == api.Create || s.Action == api.Replace)
	})
}

// checkImages refuses what the factory cannot build, which would otherwise show only in a failed download.
func (p *Plan) checkImages(catalogs map[api.Version]Catalog) {
	for _, pool := range p.NewImages() {
		image := p.Findings.Images[pool.Name]
		switch catalog, asked := catalogs[image.Version]; {
		case catalog.Missing:
			p.refuse("%s: the Image Factory has no Talos %s; choose one from %s/versions", p.Input.File.Position("talos", "version"), image.Version, image.Factory)
		case catalog.Problem != "" && p.NeedsImage(pool):
			p.refuse("%s", catalog.Problem)
		case catalog.Problem == "" && asked:
			p.checkExtensions(image, catalog, p.Input.Cluster.Talos.Extensions, "talos", "extensions")
			p.checkExtensions(image, catalog, pool.Extensions, config.PoolPath(pool.Name, "extensions")...)
		}
	}
}

func (p *Plan) checkExtensions(image cluster.Image, catalog Catalog, names []string, path ...string) {
	for i, name := range names {
		if slices.Contains(catalog.Extensions, name) {
			continue
		}
		remedy := fmt.Sprintf("see %s/version/%s/extensions/official", image.Factory, image.Version)
		if nearest := config.Nearest(name, catalog.Extensions); nearest != "" {
			remedy = "did you mean " + nearest + "?"
		}
		p.refuse("%s: unknown extension %s for Talos %s; %s", p.Input.File.Position(append(path, strconv.Itoa(i))...), name, image.Version, remedy)
	}
}

// UpgradesKubernetes reports whether the step gives a node a new version of it.
func (s Step) UpgradesKubernetes() bool { return s.Action == api.Upgrade && s.Work == Adjust }

// PullWave returns the wave before which the images of a Kubernetes upgrade are pulled, or -1 if there is none. That is
// the first, unless a config is applied ahead of the upgrade, which may repair a node or bring the way to the registry.
func (p *Plan) PullWave() int {
	first := slices.IndexFunc(p.Waves, func(wave []Step) bool { return slices.ContainsFunc(wave, Step.UpgradesKubernetes) })
	if first < 0 {
		return -1
	}
	for i := first - 1; i >= 0; i-- {
		if slices.ContainsFunc(p.Waves[i], func(s Step) bool { return s.Configure || s.Repair || s.Action == api.Reboot }) {
			return i + 1
		}
	}
	return 0
}

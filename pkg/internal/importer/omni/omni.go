// Package omni imports Omni cluster templates, and Portainer's OmniCluster.
package omni

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

const (
	oldestTalos = "v1.12"

	onOmni      = "it belongs to Omni's own resource, not to a Node"
	omniService = "it is a service of Omni"
)

// Format describes the importer.
func Format() convert.Format {
	return convert.Format{Name: "Omni", Recognises: recognises, Convert: convertFiles}
}

func recognises(f *convert.File) bool {
	return slices.ContainsFunc(f.Documents, isTemplateDocument) || len(omniClusters(f)) > 0
}

func convertFiles(d *convert.Draft, files []*convert.File) error {
	for _, f := range files {
		if found := omniClusters(f); len(found) == 1 && len(files) == 1 {
			return convertPortainer(d, f, found[0])
		} else if len(found) > 0 {
			return hint.With(fmt.Errorf("%s: an OmniCluster is a whole cluster, and there is more than that", f.Name), "import one at a time")
		}
	}
	return convertTemplate(d, files)
}

func workerPool(name convert.Value) []string {
	return []string{"workers", cmp.Or(name.Text(), "workers")}
}

func setVersions(d *convert.Draft, talos, kubernetes convert.Value) {
	if series := semver.MajorMinor("v" + strings.TrimPrefix(talos.Text(), "v")); series != "" && semver.Compare(series, oldestTalos) < 0 {
		talos.Drop("Talos " + series + " is too old; " + oldestTalos + " or newer is needed")
		d.Require(oldestTalos+" or newer", "talos", "version")
	} else {
		d.Set(talos.Text(), "talos", "version")
	}
	d.Set(kubernetes.Text(), "kubernetes", "version")
}

// requireEndpoint asks for what takes the place of Omni's load balancer.
func requireEndpoint(d *convert.Draft, controlPlanes int) {
	if controlPlanes != 1 {
		d.Require("a load balancer in place of Omni's, or remove this and set network.kubeapi_vip", "kubernetes", "endpoint")
	}
}

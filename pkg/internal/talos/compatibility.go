package talos

import (
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// NewestKnown is the newest series of Talos that the machinery library describes. What a new one adds belongs in [additions].
const NewestKnown = "v1.13"

// IsKnown reports whether the machinery library describes that version.
func IsKnown(v api.Version) bool { return !cluster.Older(NewestKnown, api.Version(cluster.Series(v))) }

// Contract returns the series whose defaults a new machine's config is made with. A cluster keeps the one that it
// began with, which is empty for a new cluster, since the defaults change from one to the next.
func Contract(pinned string, v api.Version) string {
	return string(cluster.Oldest(api.Version(pinned), api.Version(cluster.Series(v)), NewestKnown))
}

// Supports returns why a Talos version cannot run a Kubernetes version. An unknown Talos can run any.
func Supports(talos, kubernetes api.Version) error {
	if !IsKnown(talos) {
		return nil
	}
	host, err := parseVersion(talos)
	if err != nil {
		return err
	}
	guest, err := compatibility.ParseKubernetesVersion(string(kubernetes[1:]))
	if err != nil {
		return err
	}
	return guest.SupportedWith(host)
}

// Upgradable returns why one Talos version cannot be installed over another.
func Upgradable(from, to api.Version) error {
	if !IsKnown(to) {
		return nil
	}
	host, err := parseVersion(from)
	if err != nil {
		return err
	}
	target, err := parseVersion(to)
	if err != nil {
		return err
	}
	return target.UpgradeableFrom(host)
}

func parseVersion(v api.Version) (*compatibility.TalosVersion, error) {
	return compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: string(v)})
}

package talos

import (
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	// NewestKnown is the newest series of Talos whose rules we have. What a new one adds belongs in [additions].
	NewestKnown = "v1.14"
	// NewestContract is the newest series that the machinery library describes.
	NewestContract = "v1.13"
)

// limits are a series' ranges of minor versions, with both ends.
type limits struct{ oldestKubernetes, newestKubernetes, oldestHost, newestHost int }

// beyondLibrary has the series that are newer than the library, from Talos's pkg/machinery/compatibility.
var beyondLibrary = map[string]limits{"v1.14": {oldestKubernetes: 32, newestKubernetes: 37, oldestHost: 12, newestHost: 15}}

// IsKnown reports whether we have the rules of that version.
func IsKnown(v api.Version) bool { return !cluster.Older(NewestKnown, api.Version(cluster.Series(v))) }

// Contract returns the series whose defaults a new machine's config is made with. A cluster keeps the one that it
// began with, which is empty for a new cluster, since the defaults change from one to the next.
func Contract(pinned string, v api.Version) string {
	return string(cluster.Oldest(api.Version(pinned), api.Version(cluster.Series(v)), NewestContract))
}

// Supports returns why a Talos version cannot run a Kubernetes version. An unknown Talos can run any.
func Supports(talos, kubernetes api.Version) error {
	if !IsKnown(talos) {
		return nil
	}
	if l, is := beyondLibrary[cluster.Series(talos)]; is {
		if fault := outside(kubernetes, l.oldestKubernetes, l.newestKubernetes); fault != "" {
			return fmt.Errorf("version of Kubernetes %s is %s to be used with Talos %s", kubernetes[1:], fault, talos[1:])
		}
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
	if l, is := beyondLibrary[cluster.Series(to)]; is {
		if fault := outside(from, l.oldestHost, l.newestHost); fault != "" {
			return fmt.Errorf("host version %s is %s to be replaced by Talos %s", from[1:], fault, to[1:])
		}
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

// outside says on which side of a range of minor versions v is, or returns "".
func outside(v api.Version, oldest, newest int) string {
	switch series := api.Version(cluster.Series(v)); {
	case cluster.Older(series, api.Version(fmt.Sprint("v1.", oldest))):
		return "too old"
	case cluster.Older(api.Version(fmt.Sprint("v1.", newest)), series):
		return "too new"
	}
	return ""
}

func parseVersion(v api.Version) (*compatibility.TalosVersion, error) {
	return compatibility.ParseTalosVersion(&machine.VersionInfo{Tag: string(v)})
}

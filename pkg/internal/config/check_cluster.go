package config

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const nameRemedy = "use at most 63 lowercase letters, digits and inner hyphens"

// checkCluster fills in defaults and records what is wrong, section by section.
func (r *report) checkCluster(c *api.Cluster, top *place) {
	pools := placedPools(c, top)
	for _, pool := range pools {
		r.checkExternal(pool, top)
		if pool.IsListed() {
			pool.Count = len(pool.Machines)
			r.refuseMakingKeys(pool)
		}
	}
	provider, chosen := r.chooseProvider(len(pools) == 0 || len(madePools(pools)) > 0, top)
	if chosen {
		r.refuseForeignKeys(provider, pools, top)
	}
	if at := top.at("name"); r.require(at, "prod") && !isDNSLabel(c.Name) {
		r.fail(at, "%s cannot start a hostname; %s", quote(c.Name), nameRemedy)
	}
	r.checkLabels(c.Tags, top.at("tags"))
	r.checkSecurity(c.Security, top.at("security"))
	r.checkEtcdBackup(c, top.at("etcd_backup"))
	r.checkGit(&c.Git, top.at("git"))
	if at := top.at("talos"); r.require(at, "{version: v1.12.6}") {
		r.checkTalos(&c.Talos, at)
	}
	if at := top.at("kubernetes"); r.require(at, "{version: v1.34.3}") {
		r.checkKubernetes(&c.Kubernetes, at)
	}
	if at := top.at("network"); r.require(at, "{cidr: 192.0.2.0/24}") {
		r.checkNetwork(&c.Network, at)
	}
	r.require(top.at(api.ControlPlanePool), provider.examplePool)
	r.checkPools(provider, c, pools, top)
	r.checkRanges(c, top)
	r.checkAddresses(c, pools, top)
	if chosen {
		r.checkProvider(provider, c, madePools(pools), top)
	}
	r.checkMachines(c, pools, top)
}

func isDNSLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

package rancher

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/kube"
)

var reasons = []struct{ field, reason string }{
	{"displayName", "Rancher does not use it either"},
	{"dynamicSchemaSpec", "it is Rancher's record of its node driver"},
	{"machineDeploymentLabels", "there is no MachineDeployment; a pool's tags go on its Nodes"},
	{"userdata", "Talos has no cloud-init; use config_patches"},
}

func (c conversion) pools() {
	list := c.spec.Get("rkeConfig", "machinePools")
	if len(list.Items()) == 0 {
		list.Fail("the cluster has no machine pools; only one whose machines Rancher makes can be imported")
	}
	var controlPlanes, workers []convert.Value
	for _, v := range list.Items() {
		etcd, api, worker := has(v, "etcdRole"), has(v, "controlPlaneRole"), has(v, "workerRole")
		switch {
		case strings.EqualFold(v.Get("machineOS").Text(), "windows"):
			v.Drop("pool " + v.Get("name").Text() + " runs Windows, which Talos cannot")
		case etcd || api:
			controlPlanes = append(controlPlanes, v)
		case worker:
			workers = append(workers, v)
		default:
			v.Fail("the pool has no role; set workerRole, controlPlaneRole or etcdRole")
		}
	}
	c.chooseProvider(slices.Concat(controlPlanes, workers))
	if len(controlPlanes) > 0 {
		c.controlPlane(controlPlanes)
	}
	for _, v := range workers {
		p := kube.Pool{Draft: c.Draft, Path: []string{"workers", kube.PoolName(c.Draft, v.Get("name"))}}
		size(p, v)
		c.pool(p, v)
	}
}

func has(pool convert.Value, flag string) bool { return pool.Get(flag).Bool(false) }

func quantity(pool convert.Value) int {
	if v := pool.Get("quantity"); v.Exists() {
		return v.Int()
	}
	return 1
}

// controlPlane makes one pool of all that run etcd or the API. It keeps the number of etcd members, and so the quorum.
func (c conversion) controlPlane(pools []convert.Value) {
	var members, servers int
	var names []string
	for _, v := range pools {
		names = append(names, v.Get("name").Text())
		if has(v, "etcdRole") {
			members += quantity(v)
		}
		if has(v, "controlPlaneRole") {
			servers += quantity(v)
		}
	}
	count := cmp.Or(members, servers)
	first := max(0, slices.IndexFunc(pools, func(v convert.Value) bool { return has(v, "controlPlaneRole") && quantity(v) > 0 }))
	lead := pools[first]
	for i, v := range pools {
		if i != first {
			v.Drop("pool " + names[i] + " is merged into controlplane, which has the settings of " + names[first])
		}
	}
	if len(pools) > 1 || members != servers {
		lead.Note("Talos runs etcd and the API together, in one pool: %s merged into controlplane, with a count of %d", strings.Join(names, ", "), count)
	} else if names[0] != "controlplane" {
		lead.Get("name").Note("becomes controlplane")
	}
	p := kube.Pool{Draft: c.Draft, Path: []string{"controlplane"}}
	p.Set(count, "count")
	if has(lead, "workerRole") {
		p.Set(true, "schedulable")
	}
	lead.DropKeys("only workers are autoscaled", "autoscalingMinSize", "autoscalingMaxSize")
	c.pool(p, lead)
}

// annotatedRange returns the range as Rancher's dashboard or Cluster API's autoscaler spells it.
func annotatedRange(annotations convert.Value) (low, high convert.Value) {
	for _, prefix := range []string{"cluster.provisioning.cattle.io/autoscaler-", "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"} {
		if low, high = annotations.Get(prefix+"min-size"), annotations.Get(prefix+"max-size"); low.Exists() || high.Exists() {
			break
		}
	}
	return low, high
}

func size(p kube.Pool, v convert.Value) {
	low, high := v.Get("autoscalingMinSize"), v.Get("autoscalingMaxSize")
	if !low.Exists() && !high.Exists() {
		low, high = annotatedRange(v.Get("machineDeploymentAnnotations"))
	}
	if !low.Exists() || !high.Exists() {
		p.Set(quantity(v), "count")
		low.Drop("autoscaling needs autoscalingMaxSize too")
		high.Drop("autoscaling needs autoscalingMinSize too")
		return
	}
	least, most := low.Int(), high.Int()
	if most < least {
		high.Fail("it is below autoscalingMinSize")
	}
	if stated := v.Get("quantity"); stated.Exists() {
		count := min(max(stated.Int(), least), most)
		if count != quantity(v) {
			stated.Note("becomes %d, within the range of autoscaling", count)
		}
		p.Set(count, "count")
	}
	p.Set(least, "autoscaling", "min")
	p.Set(most, "autoscaling", "max")
}

// pool carries over what means the same in every role.
func (c conversion) pool(p kube.Pool, v convert.Value) {
	c.machine(p, v.Get("machineConfigRef"))
	p.Set(v.Get("labels").TextMap(), "tags")
	p.Set(kube.Taints(v.Get("taints")), "taints")
	if has(v, "paused") {
		p.Set(true, "paused")
	}
	usual := c.spec.Get("rkeConfig", "machinePoolDefaults", "hostnameLengthLimit")
	if limit := cmp.Or(v.Get("hostnameLengthLimit").Int(), usual.Int()); limit != 0 {
		p.Set(limit, "hostname_length_limit")
	}
	c.credentials(p, v.Get("cloudCredentialSecretName"))
	drain(p, v)
	rollingUpdate(p, v.Get("rollingUpdate"))
	health(p, v)
	v.Get("machineDeploymentAnnotations").DropUnread("there is no MachineDeployment; a pool's annotations go on its Nodes")
	for _, r := range reasons {
		v.Get(r.field).Drop(r.reason)
	}
}

func (c conversion) credentials(p kube.Pool, v convert.Value) {
	switch id := v.Text(); {
	case id == "":
	case id == c.spec.Get("cloudCredentialSecretName").Peek():
		v.Drop("they are the cluster's, which a pool uses by default")
	default:
		name := id[strings.LastIndex(id, ":")+1:]
		p.Set(name, "credentials")
		v.Note("only the name is kept; store the credentials under credentials.%s with `kubectl pools secrets set KEY`", name)
	}
}

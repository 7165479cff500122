package config

import "github.com/kubectl-pools/kubectl-pools/pkg/api"

// checkLocalData refuses healing and autoscaling where they could never delete a machine.
func checkLocalData(r *report, pool placedPool) {
	pool.LocalData = choice(r, pool.at("local_data"), pool.LocalData, api.LocalDataKeep, api.LocalDataDiscard)
	var why, remedy string
	switch {
	case pool.IsListed():
		return
	case pool.Protect:
		why, remedy = "the pool is protected", "remove protect"
	case pool.LocalData != api.LocalDataKeep:
		return
	case len(pool.DataDisks) > 0:
		why, remedy = "the pool keeps its data_disks", "set local_data: discard"
	case len(pool.UserDisks) > 0:
		why, remedy = "the pool keeps its user_disks", "set local_data: discard"
	default:
		return
	}
	if pool.Health.AutoHeal {
		r.refuse(pool.at("health", "auto_heal"), "healing deletes a machine, and %s; remove this key, or %s", why, remedy)
	}
	if a := pool.Autoscaling; a != nil && a.Min < a.Max {
		r.refuse(pool.at("autoscaling"), "scaling down deletes a machine, and %s; give the pool a count instead, or %s", why, remedy)
	}
}

package omni

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// convertSet makes a pool, and returns its size, or 0 if that is not known.
func (t template) convertSet(set document, pool ...string) int {
	d, class := t.draft, set.Get("machineClass")
	at := func(keys ...string) []string { return slices.Concat(pool, keys) }
	var members []document
	size := len(set.Get("machines").Items())
	if class.Exists() {
		if size > 0 {
			class.Fail("the set lists machines too; keep one of the two")
		}
		class.Get("name").Drop("the pool's machines are made by a provider; give them the size of this class")
		switch count := class.Get("size"); strings.ToLower(count.Peek()) {
		case "unlimited", "infinity", "∞", "":
			count.Drop("a pool has a count, or autoscaling")
			d.Require("how many machines", at("count")...)
		default:
			size = count.Int()
			d.Set(size, at("count")...)
		}
	} else {
		d.Set([0]machine{}, at("machines")...)
		var machines []machine
		for _, id := range set.Get("machines").Items() {
			doc, described := t.unplaced[id.Text()]
			delete(t.unplaced, id.Text())
			m := machine{Name: id.Text()}
			if described {
				m.InstallDisk = doc.Get("install", "disk").Text()
				doc.Get("install", "diskSelector").Drop("it says which disk is erased, so write it yourself as a selector in install_disk")
				m.takePatches(readPatches(doc.file, doc.Get("patches"), setWeight))
				if locked := doc.Get("locked"); locked.Bool(false) {
					d.Set(true, at("paused")...)
					locked.Note("one machine cannot be locked, so its whole pool is paused")
				}
			}
			machines, members = append(machines, m.completed(d)), append(members, doc)
		}
		d.Set(machines, at("machines")...)
	}
	if !t.sharedExtensions {
		d.Set(t.extensions(set, members), at("extensions")...)
	}
	d.Set(t.kernelArgs(set, members), at("kernel_args")...)
	d.Set(readPatches(set.file, set.Get("patches"), setWeight).items(), at("config_patches")...)
	set.Get("bootstrapSpec").Drop("`kubectl pools etcd restore FILE` restores a backup")

	if pool[0] == "workers" {
		if class.Exists() {
			d.Set(0, at("rolling_update", "max_surge")...)
		}
		d.Set(parallelism(set), at("rolling_update", "max_unavailable")...)
		set.Get("deleteStrategy").Drop("rolling_update is the pool's only budget, and every node is drained before it goes")
	}
	return size
}

// inForce returns, for each member of a set, the list that applies. In Omni the nearest one replaces the others.
func (t template) inForce(key string, set document, members []document) (lists []convert.Value) {
	if len(members) == 0 {
		members = []document{set}
	}
	for _, member := range members {
		nearest := t.cluster.Get(key)
		for _, doc := range []document{set, member} {
			if doc.Get(key).Exists() {
				nearest = doc.Get(key)
			}
		}
		lists = append(lists, nearest)
	}
	return lists
}

func differ(lists []convert.Value) bool {
	return slices.ContainsFunc(lists, func(list convert.Value) bool { return !slices.Equal(list.Texts(), lists[0].Texts()) })
}

func (t template) extensions(set document, members []document) (all []string) {
	lists := t.inForce("systemExtensions", set, members)
	if differ(lists) {
		set.Get("machines").Note("their systemExtensions differ, and each gets all; to avoid that, move them to each machine's extensions")
	}
	for _, list := range lists {
		all = append(all, list.Texts()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (t template) kernelArgs(set document, members []document) (args []any) {
	lists := t.inForce("kernelArgs", set, members)
	if differ(lists) {
		for _, list := range lists {
			list.Drop("the machines of this set differ in it; write it in each machine's kernel_args, or choose for all")
		}
		return []any{convert.Unknown("the kernel arguments that all machines of the pool share")}
	}
	for _, arg := range lists[0].Items() {
		switch text := arg.Text(); {
		case strings.HasPrefix(text, "siderolink."):
			arg.Drop("it connects the machine to Omni")
		case text != "" && convert.HoldsSecret(arg.Node()):
			arg.Drop("it seems to hold a secret, which is never printed")
			args = append(args, convert.Unknown("a kernel argument that seems to hold a secret"))
		default:
			args = append(args, text)
		}
	}
	return args
}

// parallelism is the least that a set's strategies state, since one budget serves for updates and upgrades.
func parallelism(set document) int {
	var stated []int
	for _, key := range []string{"updateStrategy", "upgradeStrategy"} {
		strategy := set.Get(key)
		if strings.EqualFold(strategy.Get("type").Text(), "Unset") {
			strategy.Drop("nodes are never all changed at once unless rolling_update.max_unavailable says so")
		} else if limit := strategy.Get("rolling", "maxParallelism"); limit.Exists() {
			stated = append(stated, max(1, limit.Int()))
			limit.Note("rolling_update.max_unavailable serves for updates and upgrades alike, and is the least that is stated")
		}
	}
	if len(stated) == 0 {
		return 1
	}
	return slices.Min(stated)
}

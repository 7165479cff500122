package tagset

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

func TestStoredKeysNeverChange(t *testing.T) {
	mark := cluster.Mark{
		Owner: cluster.Owner{Cluster: "prod", Identity: "0a1b"}, Pool: "gpu", Number: 3, Contract: "v1.12", NameLimit: 20, Address: netip.MustParseAddr("192.0.2.7"),
	}
	stored := Set{
		"pools.mark": "v1", "pools.cluster": "prod", "pools.identity": "0a1b", "pools.pool": "gpu", "pools.number": "3",
		"pools.contract": "v1.12", "pools.width": "20", "pools.address": "192.0.2.7",
		"pools.unfinished": "true", "pools.tags": "cost,team", "cost": "7", "team": "b",
	}
	written := Merge(OfMark(mark), Set{Unfinished: "true"}, OfCloudTags(Set{"team": "a", "cost": "7"}, Set{"team": "b"}))
	if !maps.Equal(written, stored) {
		t.Errorf("wrote %v; want %v", written, stored)
	}
	if read, _ := stored.Mark(); read != mark {
		t.Errorf("read %+v; want %+v", read, mark)
	}
}

func TestRetagRemovesOnlyCloudTags(t *testing.T) {
	have := Set{Managed: "old," + Identity, "old": "1", "theirs": "1", Identity: "0a1b"}
	if set, remove := have.Retag(nil); len(set) > 0 || !slices.Equal(remove, []string{"old", Managed}) {
		t.Errorf("Retag sets %v and removes %q; want only old and then the list removed", set, remove)
	}
}

// FuzzMark checks that only a whole mark is read, and that it reads the same when it is written again.
func FuzzMark(f *testing.F) {
	f.Add("v1", "prod", "0a1b", "gpu", "3", "v1.12", "20", "192.0.2.7")
	f.Add("v1", "prod", "0a1b", "gpu", "+03", "", "wide", "")
	f.Add("v1", "prod", "0a1b", "gpu", "3", "", "-1", "192.0.2.7")
	f.Add("v1", "prod", "0a1b", "gpu", "0", "", "", "")
	f.Add("v1", "prod", "", "gpu", "3", "", "", "192.0.2.7")
	f.Add("v2", "é", "0a1b", "gpu", "99999999999999999999", "", "", "192.0.2.7")
	f.Fuzz(func(t *testing.T, version, name, identity, pool, number, series, limit, ip string) {
		mark, whole := Set{format: version, Cluster: name, Identity: identity, Pool: pool, Number: number, contract: series, width: limit, address: ip}.Mark()
		if !whole {
			return
		}
		if version != ourFormat || mark.Cluster == "" || mark.Identity == "" || mark.Pool == "" || mark.Number < 1 {
			t.Errorf("%+v of format %q passes for a whole mark", mark, version)
		}
		if again, whole := OfMark(mark).Mark(); !whole || again.Name() != mark.Name() || again.Owner != mark.Owner || again.Contract != mark.Contract || again.Address != mark.Address {
			t.Errorf("%+v reads back as %+v", mark, again)
		}
	})
}

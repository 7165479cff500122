package proxmox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const sdnPath = "/cluster/sdn"

// The kinds of SDN object, each spelt as the key that holds its id.
const (
	kindController = "controller"
	kindZone       = "zone"
	kindVNet       = "vnet"
	kindSubnet     = "subnet"
)

var errSDNHidden = hint.With(errors.New("read the SDN: the API token lacks SDN.Audit on /sdn and below, so it would not see other people's edits"),
	"grant it to the token and to its user (`pveum acl modify`)")

// An sdnObject is a controller, zone, VNet or subnet. Writes to it are only staged, until one call applies
// everyone's.
type sdnObject struct {
	kind, id string
	// vnet is the one that holds a subnet.
	vnet string
	// applied is nil for an object that is new, and staged for one that is about to be deleted.
	applied, staged config
	// edited means that the two differ.
	edited bool
}

func (o *sdnObject) String() string { return strings.Replace(o.kind, kindVNet, "VNet", 1) + " " + o.id }

func (o *sdnObject) collection() string {
	if o.kind == kindSubnet {
		return sdnPath + "/vnets/" + url.PathEscape(o.vnet) + "/subnets"
	}
	return sdnPath + "/" + o.kind + "s"
}

func (o *sdnObject) path() string { return o.collection() + "/" + url.PathEscape(o.id) }

// value returns the applied value, or else the staged one.
func (o *sdnObject) value(key string) string { return cmp.Or(o.applied[key], o.staged[key]) }

// parseSDNObject reads a row of a list with pending=1, which has the staged values under "pending".
func parseSDNObject(kind, vnet string, row map[string]scalar) (*sdnObject, error) {
	o := &sdnObject{kind: kind, id: string(row[kind]), vnet: vnet, applied: config{}, edited: row["state"] != ""}
	var pending map[string]scalar
	if text := row["pending"]; text != "" {
		if err := json.Unmarshal([]byte(text), &pending); err != nil {
			return nil, errors.New("read the SDN: the pending values of " + o.String() + " are not in the form of the Proxmox VE API")
		}
	}
	for key, value := range row {
		if key != "state" && key != "pending" && key != "digest" {
			o.applied[key] = normalSDNValue(key, string(value))
		}
	}
	o.staged = maps.Clone(o.applied)
	for key, value := range pending {
		o.staged[key] = normalSDNValue(key, string(value))
		if value == "deleted" {
			delete(o.staged, key)
		}
	}
	switch row["state"] {
	case "new":
		o.applied = nil
	case "deleted":
		o.staged = nil
	}
	return o, nil
}

// normalSDNValue sorts lists, which the server returns in any order.
func normalSDNValue(key, value string) string {
	switch key {
	case "nodes", "exitnodes", "peers":
		return sortedList(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ';' || r == ' ' }))
	case "mac":
		return strings.ToUpper(value)
	}
	return value
}

func sortedList(items []string) string { return strings.Join(slices.Sorted(slices.Values(items)), ",") }

// An sdnState is the SDN of the whole Proxmox cluster, with all that decides what we want of it.
type sdnState struct {
	settings api.Proxmox
	network  api.Network
	owner    cluster.Owner
	// objects are in the order in which they can be made.
	objects []*sdnObject
	// hosts are all of them, and occupied those that have a machine of ours.
	hosts, occupied []string
	// peers are the hosts' addresses. They are read only while the controller has not been applied.
	peers []string
}

func (s *sdnState) inUse() bool { return len(s.occupied) > 0 }

func (s *sdnState) find(kind, id string) *sdnObject {
	if i := slices.IndexFunc(s.objects, func(o *sdnObject) bool { return o.kind == kind && o.id == id }); i >= 0 {
		return s.objects[i]
	}
	return nil
}

func (p *Provider) readSDN(ctx context.Context, l *listing) (*sdnState, error) {
	s := &sdnState{settings: p.settings, network: p.network, owner: p.owner, hosts: slices.Sorted(maps.Keys(l.hosts))}
	for _, guest := range l.guests {
		if mark := guest.mark; guest.marked && mark.Identity == p.owner.Identity && !slices.Contains(s.occupied, guest.Node) {
			s.occupied = append(s.occupied, guest.Node)
		}
	}
	var rights map[string]map[string]scalar
	if err := p.api.get(ctx, "/access/permissions?path=/sdn", &rights); err != nil {
		return nil, err
	}
	if granted := rights["/sdn"]; !granted["SDN.Audit"].bool() && !granted["SDN.Allocate"].bool() {
		return nil, errSDNHidden
	}
	var err error
	if s.objects, err = p.listSDN(ctx, []sdnObject{{kind: kindController}, {kind: kindZone}, {kind: kindVNet}}); err != nil {
		return nil, err
	}
	var subnetLists []sdnObject
	for _, o := range s.objects {
		// The subnets of a VNet that is staged for deletion cannot be listed.
		if o.kind == kindVNet && o.staged != nil {
			subnetLists = append(subnetLists, sdnObject{kind: kindSubnet, vnet: o.id})
		}
	}
	subnets, err := p.listSDN(ctx, subnetLists)
	if err != nil {
		return nil, err
	}
	s.objects = append(s.objects, subnets...)

	if controller := s.find(kindController, p.settings.Network.SDN.Controller); controller == nil || controller.applied == nil {
		var members []struct{ Type, IP string }
		if err := p.api.get(ctx, "/cluster/status", &members); err != nil {
			return nil, err
		}
		for _, member := range members {
			if member.Type == "node" && member.IP != "" {
				s.peers = append(s.peers, member.IP)
			}
		}
	}
	return s, nil
}

// listSDN returns the objects in the collections of those given.
func (p *Provider) listSDN(ctx context.Context, samples []sdnObject) ([]*sdnObject, error) {
	lists := make([][]*sdnObject, len(samples))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, sample := range samples {
		reads.Go(func() error {
			var rows []map[string]scalar
			if err := p.api.get(ctx, sample.collection()+"?pending=1", &rows); err != nil {
				return err
			}
			for _, row := range rows {
				o, err := parseSDNObject(sample.kind, sample.vnet, row)
				if err != nil {
					return err
				}
				lists[i] = append(lists[i], o)
			}
			slices.SortFunc(lists[i], func(a, b *sdnObject) int { return strings.Compare(a.id, b.id) })
			return nil
		})
	}
	err := reads.Wait()
	return slices.Concat(lists...), err
}

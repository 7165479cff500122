package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// vipTag is on a control plane, so that another cluster on this Proxmox can tell that the address is taken.
const vipTag = tagPrefix + "vip."

// neighboursTimeout bounds the wait for other clusters' agents.
const neighboursTimeout = 4 * time.Second

// vipTagValue spells the VIP as the mark spells an address.
func (p *Provider) vipTagValue() string {
	if !p.network.KubeAPIVIP.IsValid() {
		return ""
	}
	return strings.ReplaceAll(p.network.KubeAPIVIP.String(), ":", "-")
}

func (t tagList) vip() netip.Addr {
	address, _ := netip.ParseAddr(strings.ReplaceAll(t.value(vipTag), "-", ":"))
	return address
}

// readNeighbours notes the addresses of other clusters' machines. What their tags leave open is asked of their
// agents, but only before this cluster has a machine.
func (p *Provider) readNeighbours(ctx context.Context, s *survey) error {
	s.neighbours = map[netip.Addr]string{}
	var (
		mu   sync.Mutex
		asks sync.WaitGroup
	)
	note := func(guest resource, address netip.Addr) {
		mu.Lock()
		defer mu.Unlock()
		name := fmt.Sprintf("%s (VM %d of cluster %s)", guest.mark.Name(), guest.id(), guest.mark.Cluster)
		if address.IsValid() {
			s.neighbours[address] = min(name, cmp.Or(s.neighbours[address], name))
		}
	}
	brief, cancel := context.WithTimeout(ctx, neighboursTimeout)
	defer cancel()
	for _, guest := range s.others {
		if !guest.marked || guest.mark.Identity == p.owner.Identity || guest.Template.bool() {
			continue
		}
		vip := parseTags(string(guest.Tags)).vip()
		note(guest, guest.mark.Address)
		note(guest, vip)
		known := guest.mark.Address.IsValid() && (vip.IsValid() || guest.mark.Pool != api.ControlPlanePool)
		if known || len(s.vms)+len(s.unread) > 0 || s.hosts[guest.Node].powers[guest.id()] != cluster.Running {
			continue
		}
		asks.Go(func() {
			links, _ := p.askAgent(brief, guest.Node, guest.id(), 0) // one that does not tell is known by its tags alone
			for _, link := range links {
				for _, reported := range link.Addresses {
					address, _ := netip.ParseAddr(reported.Address)
					note(guest, address)
				}
			}
		})
	}
	asks.Wait()
	return ctx.Err()
}

// checkNeighbours refuses the addresses that the cluster is about to take from another. One that both have already
// stops nothing, so that either can still be put right.
func (p *Provider) checkNeighbours(s *survey, want []cluster.Spec) (refusals findings.Refusals) {
	held, vip := map[netip.Addr]bool{}, p.network.KubeAPIVIP
	for _, m := range s.unread {
		held[m.Mark.Address], held[vip] = true, held[vip] || m.Mark.Pool == api.ControlPlanePool
	}
	for _, v := range s.vms {
		held[v.Address] = true
		if v.Pool == api.ControlPlanePool {
			held[cmp.Or(v.allTags().vip(), vip)] = true
		}
	}
	for _, spec := range want {
		if holder := s.neighbours[vip]; holder != "" && spec.Pool.IsControlPlane() && !held[vip] {
			refusals.OfPool("", fmt.Sprintf("network.kubeapi_vip: %s is in use by %s\nhint: choose an address that is free", vip, holder))
		}
		if address := spec.Mark.Address; s.neighbours[address] != "" && !held[address] {
			refusals.Add(cluster.Refusal{Pool: spec.Pool.Name, Node: spec.Name, Reason: fmt.Sprintf(
				"%s would get %s, which is in use by %s\nhint: give pool %s addresses that are free, or change network.cidr", spec.Name, address, s.neighbours[address], spec.Pool.Name)})
		}
	}
	return refusals
}

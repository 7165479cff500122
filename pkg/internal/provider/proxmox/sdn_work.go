package proxmox

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
)

// An sdnEdit is a write that stages a change.
type sdnEdit struct {
	method, path string
	body         params
}

// An sdnWork is what it takes to bring the SDN to a goal.
type sdnWork struct {
	edits []sdnEdit
	// apply means that the goal is not in effect yet.
	apply bool
	// drift describes the differences, and refusals say why nothing may be written.
	drift, refusals []string
	// ours are the objects whose staged edits we may apply.
	ours []*sdnObject
	// doomed are the VNets that go.
	doomed []string
}

func (w *sdnWork) remove(o *sdnObject) {
	w.ours = append(w.ours, o)
	w.apply = w.apply || o.applied != nil
	if o.kind == kindVNet {
		w.doomed = append(w.doomed, o.id)
	}
	if o.staged != nil {
		w.edits = append(w.edits, sdnEdit{method: http.MethodDelete, path: o.path()})
	}
}

// guard refuses the work if applying it would apply somebody else's too.
func (w *sdnWork) guard(s *sdnState) {
	var foreign []string
	for _, o := range s.objects {
		if o.edited && !slices.Contains(w.ours, o) {
			foreign = append(foreign, o.String())
		}
	}
	if w.apply && len(foreign) > 0 {
		w.refusals = append(w.refusals, "the SDN has staged edits that are not ours, and applying ours would apply them too: "+listOf(foreign)+
			"\nhint: have their author apply or undo them under Datacenter > SDN, then run the same command")
	}
}

// differences returns the wanted keys that have another value.
func differences(have, want config) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(key string) bool { return have[key] == want[key] })
}

// build returns the work that makes or mends the cluster's network.
func (s *sdnState) build() sdnWork {
	w := sdnWork{refusals: s.conflicts()}
	wanted := s.wanted()
	for _, o := range s.removable() {
		if slices.ContainsFunc(wanted, func(want *sdnObject) bool { return want.kind == o.kind && want.id == o.id }) {
			continue
		}
		switch name, subnet := s.settings.Network.SDN.Name, wanted[len(wanted)-1]; {
		case !s.inUse():
			w.remove(o)
		case o.kind == kindVNet:
			w.refusals = append(w.refusals, cutsOff(findings.Transition("proxmox.network.sdn.name", o.id, name)))
		case o.kind == kindSubnet && o.vnet == name && o.applied != nil && s.find(kindSubnet, subnet.id) == nil:
			w.refusals = append(w.refusals, cutsOff(findings.Transition("network.cidr", subnetCIDR(o), subnetCIDR(subnet))))
		}
	}
	for _, want := range wanted {
		switch have := s.find(want.kind, want.id); {
		case have == nil:
			w.create(want)
			w.drift = append(w.drift, "create SDN "+want.String())
		case want.kind == kindController:
			w.resumeController(have, want)
			w.apply = w.apply || have.applied == nil
		case s.owns(have):
			s.mend(&w, have, want)
		}
	}
	w.guard(s)
	return w
}

// resumeController takes a new controller for ours if it is the very one that we would stage.
func (w *sdnWork) resumeController(have, want *sdnObject) {
	if have.applied == nil && len(differences(have.staged, want.staged)) == 0 {
		w.ours = append(w.ours, have)
	}
}

func subnetCIDR(o *sdnObject) string {
	_, cidr, _ := strings.Cut(o.id, "-")
	return strings.Replace(cidr, "-", "/", 1)
}

func (w *sdnWork) create(want *sdnObject) {
	body := params{want.kind: want.id}
	if want.kind == kindSubnet {
		body[kindSubnet] = subnetCIDR(want)
	}
	for key, value := range want.staged {
		if value != "" {
			body[key] = value
		}
	}
	w.edits, w.apply = append(w.edits, sdnEdit{http.MethodPost, want.collection(), body}), true
}

func (w *sdnWork) update(have, want *sdnObject) {
	body := params{}
	var unset []string
	for _, key := range slices.Sorted(maps.Keys(want.staged)) {
		if value := want.staged[key]; value != "" && key != "type" {
			body[key] = value
		} else if value == "" && have.staged[key] != "" {
			unset = append(unset, key)
		}
	}
	if len(unset) > 0 {
		body["delete"] = strings.Join(unset, ",")
	}
	w.edits = append(w.edits, sdnEdit{http.MethodPut, have.path(), body})
}

// mend adds the work for an object of ours that exists, if only staged or only applied.
func (s *sdnState) mend(w *sdnWork, have, want *sdnObject) {
	if have.applied == nil {
		w.drift, w.apply = append(w.drift, "create SDN "+want.String()), true
	} else {
		for _, key := range differences(have.applied, want.staged) {
			w.drift, w.apply = append(w.drift, fmt.Sprintf("SDN %s: %s", have, findings.Transition(key, have.applied[key], want.staged[key]))), true
			if setting, fixed := fixedKeys[key]; fixed && s.inUse() && have.applied[key] != "" {
				w.refusals = append(w.refusals, cutsOff(findings.Transition(setting, have.applied[key], want.staged[key])))
			}
		}
	}
	if have.edited && !s.couldHaveStaged(have, want) {
		return
	}
	w.ours, w.apply = append(w.ours, have), w.apply || have.edited
	if have.staged == nil {
		w.create(want)
	} else if len(differences(have.staged, want.staged)) > 0 {
		w.update(have, want)
	}
}

// couldHaveStaged tells what a killed run left from an admin's edit of an object of ours.
func (s *sdnState) couldHaveStaged(have, want *sdnObject) bool {
	if have.applied == nil || have.staged == nil {
		return have.applied == nil || !s.inUse()
	}
	for _, key := range append(differences(have.applied, have.staged), differences(have.staged, have.applied)...) {
		value, managed := want.staged[key]
		// Making an object again, after a destroy that was killed, drops the keys that we do not manage.
		remade := !s.inUse() && have.staged[key] == ""
		if !remade && (!managed || have.staged[key] != value) {
			return false
		}
	}
	return true
}

// removable returns our objects in the order in which they can be deleted. A zone that has been given
// someone else's VNet stays.
func (s *sdnState) removable() []*sdnObject {
	var objects []*sdnObject
	for _, o := range slices.Backward(s.objects) {
		shared := o.kind == kindZone && slices.ContainsFunc(s.objects, func(vnet *sdnObject) bool {
			return vnet.kind == kindVNet && (vnet.applied["zone"] == o.id || vnet.staged["zone"] == o.id) && !s.owns(vnet)
		})
		if s.owns(o) && !shared {
			objects = append(objects, o)
		}
	}
	return objects
}

func (s *sdnState) leftovers() (names []string) {
	for _, o := range s.removable() {
		names = append(names, "SDN "+o.String())
	}
	return names
}

// demolish returns the work that removes the cluster's network, which is none while it has a machine.
func (s *sdnState) demolish() (w sdnWork) {
	if s.inUse() {
		return w
	}
	for _, o := range s.removable() {
		w.remove(o)
	}
	w.guard(s)
	return w
}

package proxmox

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// firewallTag is on a VM for as long as it may have rules of ours, so that no other VM's need be read.
const firewallTag = tagPrefix + "firewall.on"

const firewallOffRefusal = "security: the datacenter's firewall is off, so the rules would have no effect\nhint: " +
	"turn it on with `pvesh set /cluster/firewall/options --enable 1`, or remove security. " +
	"Caution: the hosts then drop most traffic from outside their own network, so first add rules that let you reach ports 8006 and 22"

// firewallOptions are what we set on a VM, and what each is when it is not set. ipfilter would drop the VIP.
var firewallOptions = []struct{ key, want, unset string }{
	{"enable", "1", "0"}, {"policy_in", "DROP", ""}, {"policy_out", "ACCEPT", "ACCEPT"}, {"dhcp", "1", ""}, {"ipfilter", "0", "0"},
}

// A firewall is one VM's.
type firewall struct {
	options map[string]scalar
	rules   []storedRule
}

func (f *firewall) enabled() bool { return f.options["enable"].bool() }

// wrongOptions returns the options to set.
func (f *firewall) wrongOptions() params {
	wrong := params{}
	for _, o := range firewallOptions {
		if cmp.Or(string(f.options[o.key]), o.unset) != o.want {
			wrong[o.key] = o.want
		}
	}
	return wrong
}

func (v *vm) hasFirewallTag() bool { return v.allTags().has(firewallTag) }

// unfilteredNICs returns the slots of the pool's NICs that bypass the VM's firewall.
func (p *Provider) unfilteredNICs(v *vm, pool *api.Pool) (slots []string) {
	for _, n := range p.nics(pool) {
		if option := v.next[n.slot]; option != "" && parseProperties(option, "model")["firewall"] != "1" {
			slots = append(slots, n.slot)
		}
	}
	return slots
}

// readFirewall returns nil for a VM whose firewall is none of our business.
func (p *Provider) readFirewall(ctx context.Context, v *vm) (*firewall, error) {
	if len(p.security) == 0 && !v.hasFirewallTag() {
		return nil, nil
	}
	f := &firewall{}
	if err := p.api.get(ctx, v.path()+"/firewall/options", &f.options); err != nil {
		return nil, err
	}
	return f, p.readRules(ctx, v, f)
}

func (p *Provider) readRules(ctx context.Context, v *vm, f *firewall) error {
	f.rules = nil
	return p.api.get(ctx, v.path()+"/firewall/rules", &f.rules)
}

func (p *Provider) firewallChanges(v *vm, pool *api.Pool) []cluster.Change {
	f := v.firewall
	if f == nil {
		return nil
	}
	if len(p.security) == 0 {
		return []cluster.Change{{Text: "firewall on -> off"}}
	}
	var changes []cluster.Change
	add := func(text string) { changes = append(changes, cluster.Change{Text: text, Cost: cluster.InPlace}) }
	if wrong := f.wrongOptions(); !f.enabled() {
		add("firewall off -> on")
	} else if len(wrong) > 0 {
		add("firewall: reset " + listOf(slices.Sorted(maps.Keys(wrong))))
	}
	missing, surplus := compareRules(f.rules, p.rules(pool))
	var opened, closed []string
	for _, r := range missing {
		opened = append(opened, r.String())
	}
	for _, r := range surplus {
		closed = append(closed, r.opening().String())
	}
	if len(opened) > 0 {
		add("firewall: allow " + listOf(opened))
	}
	if len(closed) > 0 {
		add("firewall: remove the rule for " + listOf(closed))
	}
	if len(changes) == 0 && !v.hasFirewallTag() {
		add("firewall: put back the tag " + firewallTag)
	}
	if slots := p.unfilteredNICs(v, pool); len(slots) > 0 {
		// Ensure sets the flag once the VM is off, so nothing is left to do until then.
		change := cluster.Change{Text: "firewall on " + listOf(slots) + " off -> on", Cost: cluster.InPlace}
		if v.power == cluster.Running {
			change.Cost, change.Staged = cluster.Restart, true
		}
		changes = append(changes, change)
	}
	return changes
}

// setFirewall never lets the VM drop traffic that both the old and the new rules admit.
func (p *Provider) setFirewall(ctx context.Context, v *vm, pool *api.Pool) error {
	f, err := p.readFirewall(ctx, v)
	if f == nil || err != nil {
		return err
	}
	if len(p.security) == 0 {
		return p.removeFirewall(ctx, v, f)
	}
	options := params{}
	if !v.hasFirewallTag() {
		options["tags"] = append(v.allTags(), firewallTag).String()
	}
	if v.power == cluster.Stopped {
		for _, slot := range p.unfilteredNICs(v, pool) {
			items := slices.DeleteFunc(strings.Split(v.next[slot], ","), func(item string) bool { return strings.HasPrefix(item, "firewall=") })
			options[slot] = strings.Join(append(items, "firewall=1"), ",")
		}
	}
	if len(options) > 0 {
		if err := p.edit(ctx, v, "/config", options); err != nil {
			return err
		}
	}
	if err := p.setRules(ctx, v, f, p.rules(pool)); err != nil {
		return err
	}
	if wrong := f.wrongOptions(); len(wrong) > 0 {
		return p.api.run(ctx, http.MethodPut, v.path()+"/firewall/options", wrong)
	}
	return nil
}

func (p *Provider) removeFirewall(ctx context.Context, v *vm, f *firewall) error {
	var set []string
	for _, o := range firewallOptions {
		if f.options[o.key] != "" {
			set = append(set, o.key)
		}
	}
	if len(set) > 0 {
		if err := p.api.run(ctx, http.MethodPut, v.path()+"/firewall/options", params{"delete": strings.Join(set, ",")}); err != nil {
			return err
		}
	}
	if err := p.setRules(ctx, v, f, nil); err != nil {
		return err
	}
	return p.edit(ctx, v, "/config", params{"tags": v.allTags().with(firewallTag, "").String()})
}

// setRules adds before it removes. A rule is removed by its position, which every write shifts.
func (p *Provider) setRules(ctx context.Context, v *vm, f *firewall, want []rule) error {
	missing, surplus := compareRules(f.rules, want)
	for _, r := range missing {
		if err := p.api.run(ctx, http.MethodPost, v.path()+"/firewall/rules", r.params()); err != nil {
			return err
		}
	}
	for range surplus {
		if err := p.readRules(ctx, v, f); err != nil {
			return err
		}
		missing, surplus := compareRules(f.rules, want)
		if len(missing) > 0 || len(surplus) == 0 {
			return errChanged
		}
		path := v.path() + "/firewall/rules/" + string(surplus[0].Pos)
		if digest := surplus[0].Digest; digest != "" {
			path += "?digest=" + url.QueryEscape(string(digest))
		}
		if err := p.api.run(ctx, http.MethodDelete, path, nil); err != nil {
			return err
		}
	}
	return nil
}

package config

import "testing"

func withLinks(items string) string { return withMachine("interfaces: [" + items + "]") }

func TestLinks(t *testing.T) {
	source := withLinks("{selector: {mac: 00-00-5E-00-53-01}, dhcp: true}, {interface: bond0, bond: {mode: 802.3AD, selectors: [{mac: '00:00:5E:*'}]}, vlans: [{id: 20, dhcp: true}]}")
	wantJSON(t, mustParse(t, source).Cluster.Pool("metal").Machines[0].Interfaces, `[{"selector":{"mac":"00:00:5e:00:53:01"},"dhcp":true},`+
		`{"interface":"bond0","bond":{"selectors":[{"mac":"00:00:5e:*"}],"mode":"802.3ad","miimon":100},"vlans":[{"id":20,"dhcp":true}]}]`)
	if err := validate(t, compileSchema(t), source); err != nil {
		t.Error(err)
	}
}

func TestLinkMistakes(t *testing.T) {
	bond := func(keys string) string { return "{interface: bond0, dhcp: true, bond: {" + keys + "}}" }
	eth0 := func(keys string) string { return "{interface: eth0, " + keys + "}" }
	const route = "{network: 0.0.0.0/0, gateway: 192.0.2.1, metric: 5}"
	for want, items := range map[string]string{
		"interface: is required":       "{dhcp: true}",
		"interface: it is empty":       "{interface: '', dhcp: true}",
		"an empty selector":            "{selector: {}, dhcp: true}",
		"is not a MAC address":         "{selector: {mac: '00:00:5e'}, dhcp: true}",
		"mode: is required":            bond("links: [a]"),
		"has no member":                bond("mode: broadcast"),
		"use mac":                      bond("mode: broadcast, selectors: [{current_mac: '00:*'}]"),
		"no updelay or downdelay":      bond("mode: broadcast, links: [a], miimon: 0, updelay: 200"),
		`"eth0" is listed twice`:       bond("mode: broadcast, links: [eth0]") + ", " + eth0("dhcp: true"),
		"a bond is no physical link":   eth0("dhcp: true, selector: {driver: igc}, bond: {mode: broadcast, links: [a]}"),
		"at most 15 characters":        "{interface: a-very-long-bond-name, dhcp: true, bond: {mode: broadcast, links: [a]}}",
		"use 1 to 4094":                eth0("vlans: [{id: 4095, dhcp: true}]"),
		`"eth0.2" is listed twice`:     eth0("vlans: [{id: 2, dhcp: true}, {id: 2, dhcp: true}]"),
		"would have no address":        eth0("vlans: [{id: 2}]"),
		"over the 1500 of its":         eth0("mtu: 1500, vlans: [{id: 2, dhcp: true, mtu: 9000}]"),
		"move them to one of its":      eth0("routes: [" + route + "], vlans: [{id: 2, dhcp: true}]"),
		"taken by network.kubeapi_vip": eth0("vlans: [{id: 2, addresses: [192.0.2.5/24]}]"),
		"no effect without":            eth0("addresses: [192.0.2.21/24], dhcp_metric: 5"),
		"has the metric 5":             eth0("dhcp: true, dhcp_metric: 5, routes: [" + route + "]"),
	} {
		wantMistake(t, withLinks(items), want)
	}
}

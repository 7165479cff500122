package magnum

import (
	"cmp"
	"strings"
)

func (c cluster) convertCloud() {
	c.Set(c.text("fixed_subnet_cidr"), "network", "cidr")
	if network := c.shown.Get("fixed_network").Text(); network != "" {
		c.Require("the range of the subnet of openstack.network", "network", "cidr")
		c.Require("a free address in it", "network", "kubeapi_vip")
		c.Set(network, "openstack", "network")
	} else if !c.Has("network", "cidr") {
		c.Set("10.0.0.0/24", "network", "cidr")
	}

	balancer := "vip"
	if c.shown.Get("master_lb_enabled").Bool(true) {
		balancer = "octavia"
	}
	c.Set(balancer, "openstack", "api", "load_balancer")
	c.Set(c.labels.Get("master_lb_floating_ip_enabled").Bool(true), "openstack", "api", "floating_ip")
	if floating := c.shown.Get("floating_ip_enabled"); floating.Bool(false) {
		c.Set("all", "openstack", "node_floating_ips")
	} else if floating.Exists() || !c.labels.Get("master_lb_floating_ip_enabled").Bool(true) {
		c.Set("none", "openstack", "node_floating_ips")
		c.Note("no node gets a floating IP, so `kubectl pools` must run where it reaches network.cidr; see openstack.node_floating_ips")
	} else {
		c.Note("the control planes get floating IPs, through which Talos is reached; see openstack.node_floating_ips")
	}

	zone := c.text("availability_zone")
	c.Set(zone, "openstack", "availability_zone")
	if spread := c.labels.Get("different_failure_domain"); spread.Bool(false) && zone != "" {
		spread.Drop("availability_zone puts every node in one zone")
	} else if spread.Bool(false) {
		c.Set(true, "openstack", "spread_zones")
	}
	policies := append(commaList(c.text("server_group_policies")), "soft-anti-affinity")
	c.Set(policies[0], "openstack", "server_group_policy")
	if len(policies) > 2 {
		c.labels.Get("server_group_policies").Note("a server group has one policy, so only the first is kept")
	}
}

func (c cluster) convertAddOns() {
	if c.addOn("cloud_controller", "cloud_provider_enabled", "cloud_provider_tag", true) {
		provider, algorithm := cmp.Or(c.text("octavia_provider"), "amphora"), "ROUND_ROBIN"
		if strings.EqualFold(provider, "ovn") {
			algorithm = "SOURCE_IP_PORT"
		}
		c.Set(provider, "openstack", "cloud_controller", "octavia_provider")
		c.Set(cmp.Or(c.text("octavia_lb_algorithm"), algorithm), "openstack", "cloud_controller", "octavia_lb_algorithm")
		c.Set(c.labels.Get("octavia_lb_healthcheck").Bool(true), "openstack", "cloud_controller", "octavia_lb_healthcheck")
	} else {
		c.labels.DropKeys("cloud_provider_enabled is false", "octavia_provider", "octavia_lb_algorithm", "octavia_lb_healthcheck")
	}
	c.addOn("cinder_csi", "cinder_csi_enabled", "cinder_csi_plugin_tag", true)
	shares := c.text("manila_csi_share_network_id")
	if c.addOn("manila_csi", "manila_csi_enabled", "manila_csi_plugin_tag", shares != "" || c.text("manila_csi_plugin_tag") != "") {
		c.Set(shares, "openstack", "manila_csi", "share_network_id")
	} else if shares != "" {
		c.labels.Get("manila_csi_share_network_id").Drop("manila_csi_enabled is false")
	} else if c.text("manila_csi_enabled") == "" {
		c.Note("Magnum installs Manila's driver if the cloud has Manila; add openstack.manila_csi if you use it")
	}
}

// addOn turns one on unless its label says otherwise, and reports whether it has.
func (c cluster) addOn(key, enabled, tag string, standard bool) bool {
	if !c.labels.Get(enabled).Bool(standard) {
		c.labels.Get(tag).Drop("the add-on is off")
		return false
	}
	c.Set(struct{}{}, "openstack", key)
	if tooOld(c.text(tag)) {
		c.labels.Get(tag).Drop("it is for a Kubernetes that is too old for Talos; the add-on follows kubernetes.version")
	} else {
		c.Set(c.text(tag), "openstack", key, "version")
	}
	return true
}

package openstack

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
)

// The third byte of the seeded subnets.
const publicBlock, storageBlock = 1, 200

// foreignFlavor is the id of the flavor that foreign servers have.
const foreignFlavor = "1"

// seed makes what an administrator would have prepared.
func (c *Cloud) seed() (err error) {
	if c.admin, err = c.login(adminName); err != nil {
		return err
	}
	if err := c.seedProject(); err != nil {
		return err
	}
	if c.member, err = c.login(memberName); err != nil {
		return err
	}
	_, err = c.admin.create(cinder, "/types", "volume_type", object{"name": "fast"})
	return errors.Join(err, c.seedFlavors(), c.seedZone("az1", "host1", "host2"), c.seedZone("az2", "host3", "host4"), c.seedImage(),
		c.seedNetwork(c.admin, "public", publicBlock, object{"router:external": true}, object{"enable_dhcp": false}),
		c.seedNetwork(c.member, "storage", storageBlock, object{}, object{"gateway_ip": nil}))
}

func (c *Cloud) seedProject() error {
	project, err := c.admin.create(keystone, "/projects", "project", object{"name": memberName, "domain_id": "default"})
	if err != nil {
		return err
	}
	user, err := c.admin.create(keystone, "/users", "user", object{"name": memberName, "password": passwords[memberName], "domain_id": "default"})
	if err != nil {
		return err
	}
	roles, err := list[struct{ ID string }](c.admin, keystone, "/roles?name=member", "roles")
	if err != nil {
		return err
	}
	return c.admin.call(http.MethodPut, keystone, "/projects/"+project+"/users/"+user+"/roles/"+roles[0].ID, nil, nil)
}

func (c *Cloud) seedFlavors() error {
	for _, flavor := range []object{
		{"name": "small", "id": foreignFlavor, "vcpus": 2, "ram": 2048, "disk": 20},
		{"name": "medium", "vcpus": 4, "ram": 8192, "disk": 40},
		{"name": "diskless", "vcpus": 2, "ram": 4096, "disk": 0},
		{"name": "too-big", "id": "too-big", "vcpus": 2, "ram": 2048, "disk": 700000},
	} {
		if _, err := c.admin.create(nova, "/flavors", "flavor", flavor); err != nil {
			return err
		}
	}
	// A server on a volume needs none of its flavor's disk, so this one also asks for a processor that no host has.
	return c.admin.call(http.MethodPost, nova, "/flavors/too-big/os-extra_specs", object{"extra_specs": object{"trait:HW_CPU_X86_SGX": "required"}}, nil)
}

func (c *Cloud) seedZone(name string, hosts ...string) error {
	id, err := c.admin.create(nova, "/os-aggregates", "aggregate", object{"name": name, "availability_zone": name})
	for _, host := range hosts {
		err = errors.Join(err, c.admin.call(http.MethodPost, nova, "/os-aggregates/"+id+"/action", object{"add_host": object{"host": host}}, nil))
	}
	return err
}

// seedImage makes the image of foreign servers. Anybody can boot a community image, but it is in nobody's list.
func (c *Cloud) seedImage() error {
	var image struct{ ID string }
	if err := c.admin.call(http.MethodPost, glance, "/v2/images",
		object{"name": "other-os", "visibility": "community", "disk_format": "raw", "container_format": "bare"}, &image); err != nil {
		return err
	}
	c.foreignImage = image.ID
	return c.admin.call(http.MethodPut, glance, "/v2/images/"+image.ID+"/file", strings.NewReader("not Talos"), nil)
}

func (c *Cloud) seedNetwork(owner *client, name string, block byte, network, subnet object) error {
	network["name"] = name
	networkID, err := owner.create(neutron, "/v2.0/networks", "network", network)
	if err != nil {
		return err
	}
	first := c.opts.Net.Addr().As4()
	first[2] = block
	subnet["name"], subnet["network_id"], subnet["ip_version"], subnet["cidr"] = name, networkID, 4, netip.PrefixFrom(netip.AddrFrom4(first), 24)
	subnetID, err := owner.create(neutron, "/v2.0/subnets", "subnet", subnet)
	c.foreign[networkID], c.foreign[subnetID] = "network "+name, "subnet "+name
	return err
}

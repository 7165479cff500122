package aws

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

const (
	sideroAccount = "540036508848"
	otherAccount  = "111122223333"
	rootDevice    = "/dev/xvda"
	imageGiB      = 20
)

// Schematic is what Sidero builds its AMIs from, and schematicID the id that its release workflow names.
const (
	Schematic   = "customization: {systemExtensions: {officialExtensions: [" + extension + "]}}"
	schematicID = "10e276a06c1f86b182757a962258ac00655d3425e5957f617bdc82f06894e39b"
	extension   = "siderolabs/ecr-credential-provider"
)

// An Account is what exists before any client has called.
type Account struct {
	Region string `json:"region"`
	VPC    string `json:"vpc"`
	// Subnets are in the zones a and b.
	Subnets         []string `json:"subnets"`
	SecurityGroup   string   `json:"security_group"`
	KeyName         string   `json:"key_name"`
	InstanceProfile string   `json:"instance_profile"`
	// AMIs holds the official amd64 images by Talos version.
	AMIs map[string]string `json:"amis"`
}

// publishImages returns moto's catalog. Anyone may name an image as Sidero does, so each has a newer namesake that holds no Talos.
func (c *Cloud) publishImages() []map[string]any {
	var catalog []map[string]any
	c.Account.AMIs = map[string]string{}
	for _, version := range []string{"v1.12.6", "v1.13.9"} {
		for _, image := range []struct{ owner, arch, ec2Arch, date string }{
			{otherAccount, "amd64", "x86_64", "2026-09-02"},
			{sideroAccount, "arm64", "arm64", "2026-09-01"},
			{sideroAccount, "amd64", "x86_64", "2026-09-01"},
		} {
			name := fmt.Sprintf("talos-%s-%s-%s", version, Region, image.arch)
			id := fmt.Sprintf("ami-0%.8x", sha256.Sum256([]byte(image.owner+name)))
			catalog = append(catalog, map[string]any{
				"ami_id": id, "name": name, "description": fmt.Sprintf("Talos AMI %s %s %s", version, image.arch, Region),
				"owner_id": image.owner, "public": true, "architecture": image.ec2Arch, "creation_date": image.date + "T00:00:00.000Z",
				"virtualization_type": "hvm", "hypervisor": "xen", "root_device_type": "ebs", "root_device_name": rootDevice, "boot_mode": "uefi-preferred",
			})
			c.foreign[id], c.architectures[id] = "image "+name, image.ec2Arch
			if image.owner == sideroAccount && image.arch == "amd64" {
				c.Account.AMIs[version] = id
			}
			if image.owner == sideroAccount {
				c.images[id] = guest.Image{Version: version, Platform: "aws", Schematic: schematicID, Extensions: []string{extension}}
			}
		}
	}
	return catalog
}

func (c *Cloud) seed() error {
	a := &c.Account
	a.Region, a.KeyName, a.InstanceProfile = Region, "lab", "lab-nodes"
	var made struct {
		VPC    string `xml:"vpc>vpcId"`
		Subnet string `xml:"subnet>subnetId"`
		Group  string `xml:"groupId"`
	}
	if err := c.ec2(&made, "CreateVpc", "CidrBlock", c.opts.Net.String()); err != nil {
		return err
	}
	a.VPC = made.VPC
	for i, zone := range []string{"a", "b"} {
		first := c.opts.Net.Addr().As4()
		first[2] = byte(16 * (i + 1))
		cidr := netip.PrefixFrom(netip.AddrFrom4(first), 20)
		if err := c.ec2(&made, "CreateSubnet", "VpcId", a.VPC, "CidrBlock", cidr.String(), "AvailabilityZone", Region+zone); err != nil {
			return err
		}
		a.Subnets, c.foreign[made.Subnet] = append(a.Subnets, made.Subnet), "subnet "+cidr.String()
	}
	err := errors.Join(
		c.ec2(&made, "CreateSecurityGroup", "VpcId", a.VPC, "GroupName", "office", "GroupDescription", "Somebody else's"),
		c.ec2(nil, "CreateKeyPair", "KeyName", a.KeyName, "KeyType", "ed25519"),
		c.ask(newCall("iam", "CreateInstanceProfile", "InstanceProfileName", a.InstanceProfile), nil),
	)
	a.SecurityGroup = made.Group
	c.foreign[a.VPC], c.foreign[a.SecurityGroup], c.foreign[a.KeyName] = "VPC", "security group office", "key pair "+a.KeyName
	return err
}

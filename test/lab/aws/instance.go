package aws

import (
	"cmp"
	"encoding/base64"
	"log"
	"net/netip"
	"time"

	"github.com/google/uuid"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

const shutdownInterval = 200 * time.Millisecond

type reservation struct {
	Instances []record `xml:"instancesSet>item"`
}

// A record is what EC2 tells of an instance.
type record struct {
	ID         string     `xml:"instanceId"`
	Image      string     `xml:"imageId"`
	Type       string     `xml:"instanceType"`
	State      string     `xml:"instanceState>name"`
	Zone       string     `xml:"placement>availabilityZone"`
	Subnet     string     `xml:"subnetId"`
	Address    netip.Addr `xml:"privateIpAddress"`
	DNSName    string     `xml:"privateDnsName"`
	MAC        string     `xml:"networkInterfaceSet>item>macAddress"`
	KeyName    string     `xml:"keyName"`
	Profile    string     `xml:"iamInstanceProfile>arn"`
	HTTPTokens string     `xml:"metadataOptions>httpTokens"`
	Groups     []string   `xml:"groupSet>item>groupId"`
	Tags       tags       `xml:"tagSet>item"`
}

type tags []struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func (t tags) name() string {
	for _, tag := range t {
		if tag.Key == "Name" {
			return tag.Value
		}
	}
	return ""
}

func (r record) name() string { return cmp.Or(r.Tags.name(), r.ID) }

// An instance is the hypervisor's side of a record, which it keeps as it was at the launch.
type instance struct {
	record
	// machine is nil if the image holds no Talos, and once the instance is terminated.
	machine  guest.Machine
	hardware guest.Hardware
	// listedFrom is when DescribeInstances first shows it.
	listedFrom           time.Time
	on, hung, terminated bool
}

func (c *Cloud) newInstance(about record, subnet netip.Prefix, diskGiB int) *instance {
	i := &instance{record: about, hardware: guest.Hardware{
		// No call of the API reveals it.
		UUID:    "ec2" + uuid.NewString()[3:],
		DiskGiB: diskGiB,
		NICs:    []guest.NIC{{MAC: about.MAC, Lease: netip.PrefixFrom(about.Address, subnet.Bits()), Allows: func(netip.Addr) bool { return false }}},
	}}
	if image, ok := c.images[about.Image]; ok {
		i.machine = c.opts.World.NewMachine(about.name(), image)
	} else {
		log.Printf("aws: %s does not boot: the image %s holds no Talos", about.name(), about.Image)
	}
	c.instances[about.ID] = i
	return i
}

// powerOn asks for the type and the user data again, since both can change while an instance is stopped.
func (c *Cloud) powerOn(i *instance) {
	if i.on = true; i.machine == nil || i.machine.Running() {
		return
	}
	var now struct {
		Type     string `xml:"instanceType>value"`
		UserData string `xml:"userData>value"`
		Cores    int    `xml:"instanceTypeSet>item>vCpuInfo>defaultVCpus"`
		Memory   int    `xml:"instanceTypeSet>item>memoryInfo>sizeInMiB"`
	}
	err := cmp.Or(
		c.ec2(&now, "DescribeInstanceAttribute", "InstanceId", i.ID, "Attribute", "instanceType"),
		c.ec2(&now, "DescribeInstanceAttribute", "InstanceId", i.ID, "Attribute", "userData"))
	err = cmp.Or(err, c.ec2(&now, "DescribeInstanceTypes", "InstanceType.1", now.Type))
	userData, badEncoding := base64.StdEncoding.DecodeString(now.UserData)
	if err = cmp.Or(err, badEncoding); err != nil {
		log.Printf("aws: %s does not boot: %v", i.name(), err)
		return
	}
	metadata := guest.Metadata{Hostname: i.DNSName, UserData: userData, Region: Region, Zone: i.Zone, InstanceID: i.ID, InstanceType: now.Type}
	i.hardware.Cores, i.hardware.MemoryMiB, i.hardware.Metadata = now.Cores, now.Memory, func() guest.Metadata { return metadata }
	i.hang(i.hung || c.neverBoot[i.name()])
	i.machine.PowerOn(i.hardware)
}

func (i *instance) powerOff(by guest.Actor) {
	if i.on, i.hung = false, false; i.machine != nil && i.machine.Running() {
		i.machine.PowerOff(by)
	}
}

func (i *instance) destroy(by guest.Actor) {
	if i.on, i.terminated = false, true; i.machine != nil {
		i.machine.Destroy(by)
		i.machine = nil
	}
}

func (i *instance) hang(hung bool) {
	if i.hung = hung; i.machine != nil {
		i.machine.Hang(hung)
	}
}

// follow does to the machines what moto has just recorded.
func (c *Cloud) follow(r call) {
	for _, id := range r.list("InstanceId") {
		i := c.instances[id]
		if i == nil {
			continue
		}
		switch r.action() {
		case "StopInstances":
			i.powerOff(guest.Client)
		case "RebootInstances":
			i.powerOff(guest.Client)
			c.powerOn(i)
		case "StartInstances":
			c.powerOn(i)
		case "TerminateInstances":
			i.destroy(guest.Client)
		}
	}
}

// reportShutdowns stops the instances whose guests have switched themselves off, as EC2 does.
func (c *Cloud) reportShutdowns() {
	for kube.Sleep(c.ctx, shutdownInterval) {
		c.mu.Lock()
		for _, i := range c.instances {
			if i.on && i.machine != nil && !i.machine.Running() {
				i.on = false
				if err := c.ec2(nil, "StopInstances", "InstanceId.1", i.ID); err != nil {
					log.Printf("aws: %v", err)
				}
			}
		}
		c.mu.Unlock()
	}
}

package aws

import (
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"log"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	userDataLimit    = 16 << 10
	clientTokenLimit = 64
)

// A launchKey has a zone because a client token holds only there, once a request names a subnet.
type launchKey struct{ token, zone string }

// A launch is what a client token was first used for. Moto stores the token, and launches again all the same.
type launch struct {
	params string
	answer answer
	ids    []string
}

type subnet struct {
	Zone      string       `xml:"subnetSet>item>availabilityZone"`
	CIDR      netip.Prefix `xml:"subnetSet>item>cidrBlock"`
	MapPublic bool         `xml:"subnetSet>item>mapPublicIpOnLaunch"`
}

func (c *Cloud) runInstances(r call) answer {
	in, refused := c.admit(r)
	if !refused.ok() {
		return refused
	}
	key := launchKey{r.params.Get("ClientToken"), in.Zone}
	if first, repeated := c.launches[key]; repeated && key.token != "" {
		return c.repeat(first, r)
	}
	if c.noCapacity && r.params.Get("DryRun") != "true" {
		return refusal(http.StatusInternalServerError, "InsufficientInstanceCapacity",
			"We currently do not have sufficient %s capacity in the Availability Zone you requested (%s). Our system will be working on provisioning additional capacity.",
			r.params.Get("InstanceType"), in.Zone)
	}
	a := c.send(r)
	if !a.ok() {
		return a
	}
	var launched reservation
	if err := xml.Unmarshal(a.body, &launched); err != nil {
		log.Printf("aws: RunInstances: %v", err)
		return internalError()
	}
	first := launch{params: r.params.Encode(), answer: a}
	for _, about := range launched.Instances {
		first.ids = append(first.ids, about.ID)
		i := c.newInstance(about, in.CIDR, rootSize(r))
		i.listedFrom = time.Now().Add(c.staleFor)
		c.powerOn(i)
	}
	c.launches[key] = first
	return a
}

// admit refuses what EC2 does and moto does not, and whatever would get an address outside loopback.
func (c *Cloud) admit(r call) (in subnet, verdict answer) {
	refuse := func(code, format string, args ...any) (subnet, answer) {
		return in, refusal(http.StatusBadRequest, code, format, args...)
	}
	if data, _ := base64.StdEncoding.DecodeString(r.params.Get("UserData")); len(data) > userDataLimit { // Moto refuses a bad encoding.
		return refuse("InvalidParameterValue", "User data is limited to %d bytes", userDataLimit)
	}
	if len(r.params.Get("ClientToken")) > clientTokenLimit {
		return refuse("InvalidParameterValue", "Value for parameter clientToken is invalid. Length exceeds maximum of %d.", clientTokenLimit)
	}
	var kind struct {
		Architectures []string `xml:"instanceTypeSet>item>processorInfo>supportedArchitectures>item"`
	}
	// Moto refuses a type or an image that does not exist.
	arch, known := c.architectures[r.params.Get("ImageId")]
	if known && c.ec2(&kind, "DescribeInstanceTypes", "InstanceType.1", r.params.Get("InstanceType")) == nil && !slices.Contains(kind.Architectures, arch) {
		return refuse("InvalidParameterValue", "The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.",
			strings.Join(kind.Architectures, ","), arch)
	}
	id := cmp.Or(r.params.Get("SubnetId"), r.params.Get("NetworkInterface.1.SubnetId"))
	if id == "" {
		return refuse("VPCIdNotSpecified", "No default VPC for this user")
	}
	if r.region != Region || c.ec2(&in, "DescribeSubnets", "SubnetId.1", id) != nil {
		return refuse("InvalidSubnetID.NotFound", "The subnet ID '%s' does not exist", id)
	}
	public := in.MapPublic
	for name := range r.params {
		public = public || strings.HasSuffix(name, "AssociatePublicIpAddress") && strings.EqualFold(r.params.Get(name), "true")
	}
	if public || !c.opts.Net.Contains(in.CIDR.Addr()) {
		return refuse("Unsupported", "The lab gives an instance no public address, and none outside %s.", c.opts.Net)
	}
	return in, answer{status: http.StatusOK}
}

func (c *Cloud) repeat(first launch, r call) answer {
	switch {
	case first.params != r.params.Encode():
		return refusal(http.StatusBadRequest, "IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
	case slices.ContainsFunc(first.ids, func(id string) bool { return c.instances[id].terminated }):
		return refusal(http.StatusBadRequest, "IdempotentInstanceTerminated", "The instance that was launched with this client token has been terminated.")
	}
	return first.answer
}

func rootSize(r call) int {
	for name := range r.params {
		if mapping, found := strings.CutSuffix(name, ".DeviceName"); found && r.params.Get(name) == rootDevice {
			size, _ := strconv.Atoi(r.params.Get(mapping + ".Ebs.VolumeSize")) // It may be left out.
			return cmp.Or(size, imageGiB)
		}
	}
	return imageGiB
}

package aws

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func (c *Cloud) locked(act func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	act()
}

// Clear lifts every lasting fault. What was powered off or deleted stays so.
func (c *Cloud) Clear() error {
	c.Mend()
	c.throttle.Mend()
	c.locked(func() {
		clear(c.neverBoot)
		c.noCapacity, c.staleFor = false, 0
		for _, i := range c.instances {
			i.hang(false)
			i.listedFrom = time.Time{}
		}
	})
	return nil
}

// Throttle answers a share of the calls to EC2 with RequestLimitExceeded.
func (c *Cloud) Throttle(percent int) { c.throttle.FailRequests(percent, 1) }

// NoCapacity makes launches fail with InsufficientInstanceCapacity.
func (c *Cloud) NoCapacity() { c.locked(func() { c.noCapacity = true }) }

// StaleListings keeps each instance that is launched from now on out of DescribeInstances for a while.
func (c *Cloud) StaleListings(d time.Duration) { c.locked(func() { c.staleFor = d }) }

// NeverBoot makes any instance with this Name tag hang when it is next powered on.
func (c *Cloud) NeverBoot(name string) { c.locked(func() { c.neverBoot[name] = true }) }

// meddle acts on the instance with a Name tag or an id. Of namesakes, a client's is meant before a foreign one.
func (c *Cloud) meddle(name string, act func(*instance) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found *instance
	for _, id := range slices.Sorted(maps.Keys(c.instances)) {
		if i := c.instances[id]; !i.terminated && (i.name() == name || id == name) && (found == nil || c.foreign[found.ID] != "") {
			found = i
		}
	}
	if found == nil {
		return fmt.Errorf("no machine is named %q", name)
	}
	return act(found)
}

// PowerOff pulls an instance's plug.
func (c *Cloud) PowerOff(name string) error {
	return c.meddle(name, func(i *instance) error {
		i.powerOff(guest.Fault)
		return c.ec2(nil, "StopInstances", "InstanceId.1", i.ID)
	})
}

// Hang leaves an instance running but silent until Clear, or until it is stopped.
func (c *Cloud) Hang(name string) error {
	return c.meddle(name, func(i *instance) error {
		i.hang(true)
		return nil
	})
}

// Delete terminates an instance.
func (c *Cloud) Delete(name string) error {
	return c.meddle(name, func(i *instance) error {
		i.destroy(guest.Fault)
		return c.ec2(nil, "TerminateInstances", "InstanceId.1", i.ID)
	})
}

// AddForeignVM adds a running instance of somebody else's to the first subnet.
func (c *Cloud) AddForeignVM(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var launched reservation
	err := c.ec2(&launched, "RunInstances", "MinCount", "1", "MaxCount", "1", "InstanceType", "t3.micro",
		"ImageId", slices.Min(slices.Collect(maps.Values(c.Account.AMIs))), "SubnetId", c.Account.Subnets[0],
		"TagSpecification.1.ResourceType", "instance", "TagSpecification.1.Tag.1.Key", "Name", "TagSpecification.1.Tag.1.Value", name)
	for _, about := range launched.Instances {
		c.instances[about.ID], c.foreign[about.ID] = &instance{record: about, on: true}, "instance "+name
	}
	return err
}

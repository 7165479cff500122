package aws

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// balancing is the name under which calls to Elastic Load Balancing are signed.
const balancing = "elasticloadbalancing"

// A target is an instance at a port. Moto keeps one port for each instance of a group, and forgets a target at once.
type target struct{ group, id, port string }

type targetHealth struct {
	ID     string `xml:"Target>Id"`
	Port   string `xml:"Target>Port"`
	State  string `xml:"TargetHealth>State"`
	Reason string `xml:"TargetHealth>Reason,omitempty"`
}

type healthListing struct {
	XMLName xml.Name       `xml:"DescribeTargetHealthResponse"`
	Targets []targetHealth `xml:"DescribeTargetHealthResult>TargetHealthDescriptions>member"`
}

// balance adds the state draining, in which a deregistered target stays for its group's delay.
func (c *Cloud) balance(r call) answer {
	arn := r.params.Get("TargetGroupArn")
	var group struct {
		Port       string `xml:"DescribeTargetGroupsResult>TargetGroups>member>Port"`
		Attributes []struct {
			Key, Value string
		} `xml:"DescribeTargetGroupAttributesResult>Attributes>member"`
	}
	var listing healthListing
	if !slices.Contains([]string{"RegisterTargets", "DeregisterTargets", "DescribeTargetHealth"}, r.action()) || cmp.Or(
		c.ask(newCall(balancing, "DescribeTargetGroups", "TargetGroupArns.member.1", arn), &group),
		c.ask(newCall(balancing, "DescribeTargetGroupAttributes", "TargetGroupArn", arn), &group),
		c.ask(newCall(balancing, "DescribeTargetHealth", "TargetGroupArn", arn), &listing),
	) != nil {
		return c.send(r)
	}
	var named []target
	for n := 1; r.params.Has(fmt.Sprintf("Targets.member.%d.Id", n)); n++ {
		member := fmt.Sprintf("Targets.member.%d.", n)
		named = append(named, target{arn, r.params.Get(member + "Id"), cmp.Or(r.params.Get(member+"Port"), group.Port)})
	}
	switch r.action() {
	case "RegisterTargets":
		a := c.send(r)
		for _, t := range named {
			if a.ok() {
				delete(c.draining, t)
			}
		}
		return a
	case "DeregisterTargets":
		var seconds int
		for _, attribute := range group.Attributes {
			if attribute.Key == "deregistration_delay.timeout_seconds" {
				seconds, _ = strconv.Atoi(attribute.Value) // Anything else means no delay.
			}
		}
		return c.deregister(named, listing, time.Duration(seconds)*time.Second)
	}
	return c.describeHealth(arn, named, listing)
}

// deregister passes over a target that is not registered, as AWS does and moto does not.
func (c *Cloud) deregister(named []target, listing healthListing, delay time.Duration) answer {
	for _, t := range named {
		if !slices.ContainsFunc(listing.Targets, func(h targetHealth) bool { return h.ID == t.id && h.Port == t.port }) {
			continue
		}
		if what, foreign := c.foreign[t.id]; foreign {
			c.opts.Violation(fmt.Sprintf("the foreign %s was changed: DeregisterTargets", what))
		}
		if a := c.send(newCall(balancing, "DeregisterTargets", "TargetGroupArn", t.group, "Targets.member.1.Id", t.id)); !a.ok() {
			return a
		}
		c.draining[t] = time.Now().Add(delay)
	}
	return answer{http.StatusOK, []byte("<DeregisterTargetsResponse><DeregisterTargetsResult/></DeregisterTargetsResponse>")}
}

func (c *Cloud) describeHealth(arn string, named []target, listing healthListing) answer {
	for t, until := range c.draining {
		if t.group == arn && time.Now().Before(until) {
			listing.Targets = append(listing.Targets, targetHealth{t.id, t.port, "draining", "Target.DeregistrationInProgress"})
		}
	}
	if all := listing.Targets; len(named) > 0 {
		listing.Targets = nil
		for _, t := range named {
			health := targetHealth{t.id, t.port, "unused", "Target.NotRegistered"}
			if i := slices.IndexFunc(all, func(h targetHealth) bool { return h.ID == t.id && h.Port == t.port }); i >= 0 {
				health = all[i]
			}
			listing.Targets = append(listing.Targets, health)
		}
	}
	body, err := xml.Marshal(listing)
	if err != nil {
		log.Printf("aws: DescribeTargetHealth: %v", err)
		return internalError()
	}
	return answer{http.StatusOK, body}
}

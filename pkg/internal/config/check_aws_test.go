package config

import (
	"fmt"
	"strings"
	"testing"
)

func onAWS(pool string) string {
	return `name: prod
talos: {version: v1.12.6}
kubernetes: {version: v1.34.3}
network: {cidr: 192.0.2.0/24}
aws: {region: eu-west-1}
controlplane: {count: 1, instance_type: m6i.large, subnet_id: subnet-0123abcd, disk: 40, ` + pool + "}\n"
}

func TestAWSVolumes(t *testing.T) {
	for given, want := range map[string]string{
		"": `{"type":"gp3"}`,
		"volume: {type: IO2, iops: 40000, kms_key: alias/a}": `{"type":"io2","iops":40000,"kms_key":"alias/a"}`,
	} {
		wantJSON(t, mustParse(t, onAWS(given)).Cluster.ControlPlane.Volume, want)
	}
}

func TestAWSMistakes(t *testing.T) {
	change := func(old, with string) string { return strings.Replace(onAWS(""), old, with, 1) }
	subnets := func(list string) string { return change("subnet_id: subnet-0123abcd", "subnet_ids: "+list) }
	const group = "target_group_arn: 'arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/api/0123456789abcdef'"
	tags := "cloud_tags: {"
	for n := range mostEC2Tags {
		tags += fmt.Sprintf("t%d: a, ", n)
	}
	mustParse(t, onAWS(tags+"}"))
	mustParse(t, subnets("[subnet-0123abcd, subnet-4567abcd], etcd_volume: {size: 8}, data_disks: [{name: a, size: 125, type: st1}], "+group))
	for want, source := range map[string]string{
		"subnet_id: is required":                     change("subnet_id: subnet-0123abcd,", ""),
		"keep one of the two":                        onAWS("subnet_ids: [subnet-4567abcd]"),
		"the pool needs a subnet":                    subnets("[]"),
		"is listed twice":                            subnets("[subnet-0123abcd, subnet-0123abcd]"),
		"subnet_ids[1]: ":                            subnets("[subnet-0123abcd, b]"),
		"is not the ARN of a target group":           onAWS(strings.Replace(group, "targetgroup", "loadbalancer/net", 1)),
		"the target group is in us-west-1":           onAWS(strings.Replace(group, "eu-", "us-", 1)),
		"target_group_arn: it is for AWS":            withGPU(group),
		"use one of: gp3, gp2, st1, sc1":             onAWS("data_disks: [{name: a, size: 8, type: io2}]"),
		"cannot have 8 GiB; use 125 to":              onAWS("data_disks: [{name: a, size: 8, type: st1}]"),
		"etcd_volume.type: ":                         onAWS("etcd_volume: {size: 125, type: st1}"),
		"keep at most 34":                            onAWS(tags + "}, etcd_volume: {size: 8}, " + group),
		"aws.region: is required":                    change("{region: eu-west-1}", ""),
		"is not a region":                            change("eu-west-1", "eu-west-1a"),
		"instance_type: is required":                 change("instance_type: m6i.large,", ""),
		"disk: is required":                          change("disk: 40,", ""),
		"is not the id of a subnet":                  change("subnet-", "vpc-"),
		"cannot share an address":                    change("/24", "/24, kubeapi_vip: 192.0.2.5"),
		"set kubernetes.endpoint to a load balancer": change("count: 1", "count: 3"),
		"is not the id of a security group":          onAWS("security_group_ids: [default]"),
		"follow from its size":                       onAWS("volume: {type: gp2, iops: 3000}"),
		"iops: is required":                          onAWS("volume: {type: io1}"),
		"use 3000 to 80000":                          onAWS("volume: {iops: 100}"),
		"which makes 2000":                           onAWS("volume: {type: io1, iops: 2001}"),
		"use one of: gp3, gp2, io1, io2":             onAWS("volume: {type: st1}"),
		"the key is in us-west-1":                    onAWS("volume: {kms_key: 'arn:aws:kms:us-west-1:123456789012:key/a'}"),
		"are AWS's own":                              onAWS("cloud_tags: {'AWS:a': b}"),
		"set by the plugin":                          onAWS("cloud_tags: {Name: b}"),
		"cannot be a tag's value":                    onAWS("cloud_tags: {a: " + strings.Repeat("x", 257) + "}"),
		"cores: it is for Proxmox":                   onAWS("cores: 2"),
		"iops: it is for AWS":                        withGPU("volume: {iops: 3000}"),
	} {
		wantMistake(t, source, want)
	}
}

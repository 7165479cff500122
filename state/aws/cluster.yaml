# What this cluster should be. Edit it, then run `kubectl pools apply`.
name: my-cluster

talos:
  version: v1.12.6

kubernetes:
  version: v1.34.3
  # A load balancer in front of port 6443 of the control planes. A single control plane needs none.
  endpoint: https://api.example:6443

network:
  cidr: 10.0.0.0/16 # the VPC's

aws:
  region: eu-west-1
  # profile: default

# Without this, anyone can connect to the Kubernetes and Talos APIs.
# security:
#   kubernetes: {office: 198.51.100.0/24}
#   talos: {office: 198.51.100.0/24}

# Disk is the root volume in GiB.
controlplane:
  count: 3
  instance_type: m6i.large
  subnet_id: &subnet subnet-0123456789abcdef0
  # In place of subnet_id, one subnet for each zone:
  # subnet_ids: [subnet-0123456789abcdef0, subnet-0123456789abcdef1, subnet-0123456789abcdef2]
  # The load balancer's target group, which the plugin then keeps up to date:
  # target_group_arn: arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/api/0123456789abcdef
  disk: 40

# `kubectl pools scale gpu=2` changes a count and applies it.
workers:
  worker:
    count: 2
    instance_type: m6i.xlarge # or Graviton, such as m7g.xlarge
    subnet_id: *subnet
    disk: 100
  gpu:
    count: 0
    instance_type: g5.xlarge
    subnet_id: *subnet
    disk: 200
    tags: # Node labels
      workload: gpu

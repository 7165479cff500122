# What this cluster should be. Edit it, then run `kubectl pools apply`.
name: my-cluster

talos:
  version: v1.12.6

kubernetes:
  version: v1.34.3

network:
  cidr: 10.0.0.0/24 # a network is made for the cluster
  dns: [1.1.1.1, 8.8.8.8] # or your own; without any, nodes resolve no names on some clouds

openstack:
  url: https://keystone.example:5000/v3 # or `cloud: NAME`, an entry of clouds.yaml
  # region: RegionOne # if the cloud has several
  # external_net: public # if the cloud has several
  # cloud_controller: # Services of type LoadBalancer
  # cinder_csi: # persistent volumes

# Without this, anyone can connect to the Kubernetes and Talos APIs.
# security:
#   kubernetes: {office: 198.51.100.0/24}
#   talos: {office: 198.51.100.0/24}

# Disk is a boot volume in GiB. Without it, a server boots from its flavor's disk.
controlplane:
  count: 3
  flavor: m1.medium
  disk: 40

# `kubectl pools scale gpu=2` changes a count and applies it.
workers:
  worker:
    count: 2
    flavor: m1.large
    disk: 100
  gpu:
    count: 0
    flavor: g1.large
    disk: 200
    tags: # Node labels
      workload: gpu

# What this cluster should be. Edit it, then run `kubectl pools apply`.
name: my-cluster

talos:
  version: v1.12.6

kubernetes:
  version: v1.34.3

network:
  cidr: 192.0.2.0/24 # where DHCP puts the machines
  kubeapi_vip: 192.0.2.5 # a free address in it, outside the DHCP range

proxmox:
  url: https://pve1.example:8006 # or a list of hosts
  # ca_file: pve-root-ca.pem # a copy of /etc/pve/pve-root-ca.pem, if Proxmox signs its own certificate
  resource_pool: kubectl-pools # the token has rights on its VMs only
  storage: local-lvm # for VM disks
  iso_storage: kubectl-pools # for the Talos image and the machines' configs
  network:
    bridge: vmbr0

# Memory and disk are in GiB.
controlplane:
  count: 3
  cores: 4
  memory: 8
  disk: 40

# `kubectl pools scale gpu=2` changes a count and applies it.
workers:
  worker:
    count: 2
    cores: 4
    memory: 8
    disk: 100
  gpu:
    count: 0
    cores: 16
    memory: 64
    disk: 200
    # pci_devices: [a100] # resource mappings in Proxmox
    # firmware: uefi # for a card with much memory
    tags: # Node labels
      workload: gpu

# What this cluster should be. Edit it, then run `kubectl pools apply`.
name: my-cluster

talos:
  version: v1.12.6

kubernetes:
  version: v1.34.3

network:
  cidr: 192.0.2.0/24
  kubeapi_vip: 192.0.2.5 # a free address, which the control planes share

# Each machine waits in Talos's maintenance mode at its address. Its install_disk is erased.
controlplane:
  machines:
    - name: cp-1
      address: 192.0.2.11
      install_disk: /dev/sda
      interfaces: [{interface: eno1, dhcp: true}]
    - name: cp-2
      address: 192.0.2.12
      install_disk: /dev/sda
      interfaces: [{interface: eno1, dhcp: true}]
    - name: cp-3
      address: 192.0.2.13
      install_disk: /dev/sda
      interfaces: [{interface: eno1, dhcp: true}]

# A machine that is taken off its list is drained, and goes back to maintenance mode.
workers:
  worker:
    machines:
      - name: worker-1
        address: 192.0.2.21
        install_disk: /dev/sda
      - name: worker-2
        address: 192.0.2.22
        install_disk: /dev/sda

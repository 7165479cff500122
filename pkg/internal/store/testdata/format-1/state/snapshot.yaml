# Written by kubectl pools. Do not edit.
format: 1
cluster: prod
identity: "0053530451722590"
contract: v1.12
bootstrapped: true
manifests: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
blocks:
  gpu: 1
network_seen: true
machines:
  - name: prod-gpu-02
    pool: gpu
    number: 2
    uuid: 1151eefc-2880-4c2f-b570-415cceae03e9
    provider_id: "106"
    host: pve2
    address: 192.0.2.112
    static: true
    cores: 8
    memory: 32
    disk: 100
    talos: v1.12.6
    schematic: ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515
    kubernetes: v1.34.3
    contract: v1.12
    config_hash: 189ea265ab235a0a9d5532a5cfc5f3fd0e28e2542db5a6c9a84999769f6321ad
    fenced: true

# Written by kubectl pools. Do not edit.
format: 1
command: replace gpu
pools:
  gpu:
    from: 3
    count: 2
    remove:
      - name: prod-gpu-03
        uuid: 3978be65-8f5e-4e80-a378-1423250c845f
        fenced: true
    replace:
      - name: prod-gpu-02
        uuid: 1151eefc-2880-4c2f-b570-415cceae03e9
        delete_local_data: true
    surge:
      - prod-gpu-04
reboot: true
create_manifests: true
restarts: true
sync_manifests: true

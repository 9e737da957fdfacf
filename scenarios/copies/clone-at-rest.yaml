title: A volume that is not in use is cloned, and the controller dies in the call
tags: [Disruptive, Driver]
why: >
  A clone must hold every write of its source.
links:
  - https://kubernetes.io/docs/concepts/storage/volume-pvc-datasource/
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - wait: {unstaged: data}
  - trap: {call: CreateVolume, action: kill-plugin, times: 1}
  - claim: {name: copy, clone-of: data}
  - start-pod: {name: copier, volume: copy}

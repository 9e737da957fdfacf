title: A plugin is killed at each step of the lifecycle
tags: [Disruptive, Driver]
why: >
  At each call the work is done and the answer is lost with the process. What the driver knows of a volume must not
  live in its memory alone.
links:
  - https://github.com/kubernetes-csi/csi-driver-host-path/issues/251
steps:
  - trap: {call: NodePublishVolume, action: kill-plugin, times: 1}
  - trap: {call: NodeUnpublishVolume, action: kill-plugin, times: 1}
  - trap: {call: DeleteVolume, action: kill-plugin, times: 1}
  - if-capable:
      needs: [attach]
      steps:
        - trap: {call: ControllerPublishVolume, action: kill-plugin, times: 1}
        - trap: {call: ControllerUnpublishVolume, action: kill-plugin, times: 1}
  - if-capable:
      needs: [stage]
      steps:
        - trap: {call: NodeStageVolume, action: kill-plugin, times: 1}
        - trap: {call: NodeUnstageVolume, action: kill-plugin, times: 1}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - verify: data
  - delete-claim: data
  - wait: {reclaimed: data}

title: Every call of a lifecycle is sent twice
tags: [Disruptive, Driver]
why: >
  The CSI specification lets a caller repeat any call, and requires the same outcome.
links:
  - https://github.com/hetznercloud/csi-driver/issues/172
steps:
  - trap: {call: CreateVolume, action: repeat}
  - trap: {call: NodePublishVolume, action: repeat}
  - trap: {call: NodeUnpublishVolume, action: repeat}
  - trap: {call: DeleteVolume, action: repeat}
  - if-capable:
      needs: [attach]
      steps:
        - trap: {call: ControllerPublishVolume, action: repeat}
        - trap: {call: ControllerUnpublishVolume, action: repeat}
  - if-capable:
      needs: [stage]
      steps:
        - trap: {call: NodeStageVolume, action: repeat}
        - trap: {call: NodeUnstageVolume, action: repeat}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - verify: data
  - delete-claim: data
  - wait: {reclaimed: data}

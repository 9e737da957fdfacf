title: The backend fails reads while a volume is staged, and then recovers
tags: [Disruptive, Driver]
why: >
  A probe that cannot read a device has not found it blank. A driver that takes the one for the other formats a
  volume that holds data.
links:
  - https://github.com/hetznercloud/csi-driver/issues/1346
  - https://github.com/NetApp/trident/issues/418
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - wait: {unstaged: data}
  - backend-fault: fail-reads
  - trap: {call: NodeStageVolume, action: {time-out: 5s}, times: 1}
  - start-pod: {name: successor, volume: data, background: true}
  - wait: {hindered: NodeStageVolume}
  - heal-backend: fail-reads
  - wait: {writes: successor}

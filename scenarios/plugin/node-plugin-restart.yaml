title: The node plugin is killed, and then rolled, under I/O
tags: [Disruptive, Driver]
why: >
  Every upgrade of a driver restarts its node plugin. A mount whose server lives in that container dies with it.
links:
  - https://github.com/ceph/ceph-csi/issues/703
  - https://github.com/juicedata/juicefs-csi-driver/issues/14
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - kill-plugin: a
  - wait: {writes: writer}
  - roll-plugin: a

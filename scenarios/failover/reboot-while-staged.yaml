title: A node reboots with a volume staged
tags: [Disruptive, Driver]
why: >
  The driver's notes on disk say that the volume is staged, and the mount is gone. A driver that trusts its notes
  publishes an empty folder of the node's own disk.
links:
  - https://github.com/ceph/ceph-csi/issues/4762
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - power-on: a

title: A mount is busy when it is unpublished
tags: [Disruptive, Driver]
why: >
  A backup agent or a shell can hold a mount open. The unmount then fails, and the driver must leave the target's
  contents alone.
links:
  - https://github.com/openebs/zfs-localpv/issues/88
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - hold-open: writer
  - delete-pod: writer
  - wait: {answered: NodeUnpublishVolume}
  - close: writer

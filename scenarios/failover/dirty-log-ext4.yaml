title: A power cut leaves ext4 with a dirty log
tags: [Disruptive, Driver]
why: >
  Mounting replays the log. A driver that first runs a checker, and takes a dirty log for damage, never mounts the
  volume again.
links:
  - https://github.com/ceph/ceph-csi/issues/859
steps:
  - claim: {name: data, fs: ext4}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - power-on: a

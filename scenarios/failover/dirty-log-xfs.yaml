title: A power cut leaves XFS with a dirty log
tags: [Disruptive, Driver]
why: >
  Mounting replays the log. A driver that first runs a checker, and takes a dirty log for damage, never mounts the
  volume again.
links:
  - https://github.com/ceph/ceph-csi/issues/859
steps:
  - claim: {name: data, fs: xfs}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - power-on: a

title: A frozen node is failed over, and then wakes and writes
tags: [Disruptive, Driver]
needs: [fencing]
why: >
  A paused virtual machine looks dead, and wakes with its connections open and its caches dirty. The fence must stop
  a session that already exists.
links:
  - https://github.com/ceph/ceph-csi/issues/578
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - freeze: a
  - wait: {not-ready: a}
  - taint-out-of-service: a
  - force-delete-pod: writer
  - start-pod: {name: successor, volume: data, node: b}
  - thaw: a
  - wait: {cleaned-up: writer}

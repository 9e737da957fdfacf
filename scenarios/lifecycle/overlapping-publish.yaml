title: Two identical publishes overlap, and one unpublish follows
tags: [Disruptive, Driver]
why: >
  A kubelet that restarts, or times out, repeats a call that is still running. If both mount, one unmount leaves the
  volume in place, and a recursive removal of the target then deletes its contents.
links:
  - https://github.com/ceph/ceph-csi/issues/4966
steps:
  - trap: {call: NodePublishVolume, action: overlap}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - release: NodePublishVolume

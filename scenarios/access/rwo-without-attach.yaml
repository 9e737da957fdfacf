title: Two nodes want one ReadWriteOnce volume from a driver with no attach step
tags: [Driver]
needs: [no-attach]
known: shared-filesystem-writers
why: >
  Kubernetes enforces ReadWriteOnce only when it attaches. With no attach step both pods reach the driver, and only
  it can refuse.
links:
  - https://github.com/kubernetes/kubernetes/issues/111799
  - https://github.com/ceph/ceph-csi/issues/3299
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - start-pod: {name: rival, volume: data, node: b, background: true}
  - wait: {decided: rival}
  - wait: {writes: writer}
  - stop-pod: writer
  - wait: {writes: rival}

title: Two volumes move to a second cluster, one safely and one as it is
tags: [Disruptive, Driver]
known: imported-volume-deleted
why: >
  A PV names its claim by UID. In another cluster that UID means nothing, so Kubernetes releases the PV, and the
  Delete policy then destroys the data. The safe way is to set Retain and to clear the UID and the binding
  annotations first.
links:
  - https://kubernetes.io/docs/concepts/storage/persistent-volumes/#reclaiming
steps:
  - claim: {name: safe, policy: Retain}
  - claim: {name: as-is}
  - start-pod: {name: careless, volume: as-is, background: true}
  - start-pod: {name: careful, volume: safe}
  - wait: {writes: careless}
  - export: safe
  - export: as-is
  - delete-pod: careless
  - stop-pod: careful
  - wait: {unstaged: safe}
  - wait: {unstaged: as-is}
  - delete-claim: safe
  - wait: {released: safe}
  - import: {volume: as-is, cluster: second, as-is: true}
  - delete-pv: safe
  - import: {volume: safe, cluster: second}
  - start-pod: {name: moved, volume: safe, node: second}

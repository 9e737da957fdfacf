title: A pod with a subPath is force-deleted while the kubelet is down
tags: [Disruptive, Driver]
why: >
  A subPath is a bind mount from inside the volume into the pod's folder. Whoever tidies that folder after the pod
  has gone, and does not notice the mount, deletes the user's data through it.
links:
  - https://kubernetes.io/docs/concepts/storage/volumes/#using-subpath
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data, sub-path: true}
  - stop-kubelet: a
  - force-delete-pod: writer
  - wait: {writes: writer}
  - start-kubelet: a
  - wait: {cleaned-up: writer}

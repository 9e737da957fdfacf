title: A pod with a raw block volume is deleted while the kubelet is down
tags: [Disruptive, Kubernetes]
why: >
  The kubelet finds the pod ending, and must undo mounts that it did not make. A raw device has no mount of the pod's
  to show the way.
steps:
  - claim: {name: raw, block: true}
  - start-pod: {name: on-raw, volume: raw}
  - stop-kubelet: a
  - delete-pod: on-raw
  - start-kubelet: a
  - wait: {cleaned-up: on-raw}

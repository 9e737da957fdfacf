title: Pods with CSI volumes are deleted while the kubelet is down
tags: [Disruptive, Kubernetes]
why: >
  The kubelet finds the pod ending, and must undo mounts that it did not make. One pod has a subPath.
links:
  - https://github.com/kubernetes/kubernetes/issues/61372
steps:
  - claim: {name: plain}
  - claim: {name: nested}
  - start-pod: {name: on-plain, volume: plain, background: true}
  - start-pod: {name: on-nested, volume: nested, sub-path: true}
  - wait: {writes: on-plain}
  - stop-kubelet: a
  - delete-pod: on-plain
  - delete-pod: on-nested
  - start-kubelet: a
  - wait: {cleaned-up: on-plain}
  - wait: {cleaned-up: on-nested}

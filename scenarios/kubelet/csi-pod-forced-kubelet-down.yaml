title: Pods with CSI volumes are deleted by force while the kubelet is down
tags: [Disruptive, Kubernetes]
why: >
  The kubelet finds the pod gone, and has only its folders to go by. One pod has a subPath.
links:
  - https://github.com/kubernetes/kubernetes/issues/61372
steps:
  - claim: {name: plain}
  - claim: {name: nested}
  - start-pod: {name: on-plain, volume: plain, background: true}
  - start-pod: {name: on-nested, volume: nested, sub-path: true}
  - wait: {writes: on-plain}
  - stop-kubelet: a
  - force-delete-pod: on-plain
  - force-delete-pod: on-nested
  - start-kubelet: a
  - wait: {cleaned-up: on-plain}
  - wait: {cleaned-up: on-nested}

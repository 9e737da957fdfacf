title: Pods with local volumes on the root disk are deleted by force while the kubelet is down
tags: [Disruptive, Kubernetes]
why: >
  The kubelet finds the pod gone, and has only its folders to go by. A subPath here is a bind mount within one
  filesystem, and a clean-up that crosses it deletes the data.
links:
  - https://github.com/kubernetes/kubernetes/issues/61372
steps:
  - pv: {name: one}
  - pv: {name: two}
  - claim: {name: plain, class: static, pv: one}
  - claim: {name: nested, class: static, pv: two}
  - start-pod: {name: on-plain, volume: plain, background: true}
  - start-pod: {name: on-nested, volume: nested, sub-path: true}
  - wait: {writes: on-plain}
  - stop-kubelet: a
  - force-delete-pod: on-plain
  - force-delete-pod: on-nested
  - start-kubelet: a
  - wait: {cleaned-up: on-plain}
  - wait: {cleaned-up: on-nested}

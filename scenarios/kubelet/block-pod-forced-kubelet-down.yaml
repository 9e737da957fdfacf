title: A pod with a raw block volume is deleted by force while the kubelet is down
tags: [Disruptive, Kubernetes]
why: >
  The kubelet finds the pod gone, and has only its folders to go by. A raw device has no mount of the pod's to show
  the way.
steps:
  - claim: {name: raw, block: true}
  - start-pod: {name: on-raw, volume: raw}
  - stop-kubelet: a
  - force-delete-pod: on-raw
  - start-kubelet: a
  - wait: {cleaned-up: on-raw}

title: Only the group in a PV's annotation may use its folder
tags: [Kubernetes]
why: >
  The kubelet must add that group to the pod, or its writes are refused.
steps:
  - pv: {name: folder, host-path: true, group: 4242}
  - claim: {name: data, class: static}
  - start-pod: {name: writer, volume: data}

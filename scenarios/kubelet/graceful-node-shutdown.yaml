title: A node shuts down gracefully under a writing pod
tags: [Disruptive, Kubernetes]
why: >
  The kubelet ends ordinary pods first, and must wait for their volumes to be unmounted before it ends the driver.
links:
  - https://github.com/kubernetes/kubernetes/pull/125070
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - shut-down: a
  - power-on: a

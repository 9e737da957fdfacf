title: A subPath is swapped for a link while its pod runs, and the container restarts
tags: [Disruptive, Kubernetes]
why: >
  The kubelet checked the path once. It must check again before the new container gets it.
links:
  - https://github.com/kubernetes/kubernetes/issues/60813
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: writer, volume: data, sub-path: true}
  - swap-sub-path: disk
  - kill-pod: writer
  - wait: {warned: {about: writer, times: 1}}
  - restore-sub-path: disk

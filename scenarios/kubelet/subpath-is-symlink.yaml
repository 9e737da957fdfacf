title: A subPath is a link to a folder outside the volume
tags: [Disruptive, Kubernetes]
why: >
  If the kubelet followed it, the pod would read the node's files, and find the canary. This is CVE-2017-1002101.
links:
  - https://github.com/kubernetes/kubernetes/issues/60813
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - swap-sub-path: disk
  - start-pod: {name: intruder, volume: data, sub-path: true, background: true}
  - wait: {warned: {about: intruder, times: 1}}
  - stop-pod: intruder

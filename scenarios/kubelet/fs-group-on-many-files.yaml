title: fsGroup is applied to 100,000 files under both change policies
tags: [Kubernetes]
why: >
  The kubelet changes every file before the pod may start. OnRootMismatch must do so when the group changes, and need
  not otherwise. Each start delay is reported.
links:
  - https://github.com/kubernetes/kubernetes/issues/69699
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: maker, volume: data}
  - populate: {pod: maker, files: 100000}
  - stop-pod: maker
  - start-pod: {name: always, volume: data, fs-group: 2000}
  - audit: always
  - stop-pod: always
  - start-pod: {name: same-group, volume: data, fs-group: 2000, fs-group-change: OnRootMismatch}
  - audit: same-group
  - stop-pod: same-group
  - start-pod: {name: new-group, volume: data, fs-group: 3000, fs-group-change: OnRootMismatch}
  - audit: new-group

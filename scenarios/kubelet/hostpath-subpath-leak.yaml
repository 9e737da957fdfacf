title: A pod with a hostPath subPath is deleted by force while the kubelet is down
tags: [Disruptive, Kubernetes]
known: host-path-sub-path-leak
why: >
  The restarted kubelet cannot tell which volume the subPath belonged to. It spares the data, but never removes the
  mount.
links:
  - https://github.com/kubernetes/kubernetes/issues/135698
  - https://github.com/kubernetes/kubernetes/issues/61446
steps:
  - pv: {name: folder, host-path: true}
  - claim: {name: data, class: static}
  - start-pod: {name: writer, volume: data, sub-path: true}
  - stop-kubelet: a
  - force-delete-pod: writer
  - start-kubelet: a
  - wait: {cleaned-up: writer}

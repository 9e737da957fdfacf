title: The kubelet dies between unpublish and unstage
tags: [Disruptive, Kubernetes]
needs: [attach, own-cluster]
known: unstage-forgotten
why: >
  A kubelet finds its volumes again through its pods' folders, and unpublish has removed the last one. So the node
  reports the volume as free, and it is detached while it is still mounted.
links:
  - https://github.com/kubernetes/kubernetes/issues/121937
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: NodeUnstageVolume, action: hold, times: 1}
  - stop-pod: writer
  - wait: {trapped: NodeUnstageVolume}
  - kill-kubelet: a
  - start-kubelet: a
  - wait: {unstaged: data}
  - release: NodeUnstageVolume
  - start-pod: {name: successor, volume: data, node: b}

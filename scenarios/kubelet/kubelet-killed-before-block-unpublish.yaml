title: The kubelet dies as it begins to unpublish a raw device
tags: [Disruptive, Kubernetes]
needs: [attach, own-cluster]
known: unstage-forgotten
why: >
  The kubelet removes a raw device's link from the pod's folder before it calls the driver, and that link is all that a
  new kubelet goes by. So the device is neither unpublished nor unstaged, and is detached all the same.
links:
  - https://github.com/kubernetes/kubernetes/issues/85476
steps:
  - claim: {name: data, block: true}
  - start-pod: {name: writer, volume: data}
  - trap: {call: NodeUnpublishVolume, action: hold, times: 1}
  - delete-pod: writer
  - wait: {trapped: NodeUnpublishVolume}
  - kill-kubelet: a
  - start-kubelet: a
  - wait: {unstaged: data}
  - release: NodeUnpublishVolume
  - start-pod: {name: successor, volume: data, node: b}

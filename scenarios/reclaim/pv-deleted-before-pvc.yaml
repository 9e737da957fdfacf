title: A PV of the controller's own provisioner is deleted before its claim
tags: [Kubernetes]
why: >
  The Delete policy must hold in either order. Until 1.31, Kubernetes lets the PV go and leaves the volume. With an
  in-tree volume, no sidecar has a say.
links:
  - https://github.com/kubernetes/enhancements/issues/2644
steps:
  - claim: {name: folder, class: host-path}
  - wait: {bound: folder}
  - delete-pv: folder
  - delete-claim: folder
  - wait: {reclaimed: folder}

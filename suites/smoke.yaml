title: The five headline scenarios
scenarios:
  - node-shutdown
  - rwo-double-mount
  - migration-delete-policy
  - pvc-deleted-in-use
  - kubelet-restart-subpath

title: The five headline scenarios
# The longest come first, since the first to be listed are the first to start.
scenarios:
  - node-shutdown
  - rwo-double-mount
  - migration-delete-policy
  - pvc-deleted-in-use
  - kubelet-restart-subpath

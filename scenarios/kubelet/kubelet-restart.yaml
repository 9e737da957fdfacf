title: The kubelet restarts under a running pod
tags: [Disruptive, Driver]
why: >
  The new kubelet stages and publishes the volume again. The driver must answer that all is well, and change
  nothing.
links:
  - https://github.com/hetznercloud/csi-driver/issues/172
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - restart-kubelet: a
  - wait: {reconciled: writer}

title: The Node object is deleted while a volume is attached to it
tags: [Disruptive, Driver, Controller]
why: >
  An autoscaler can remove a node before its detach has gone through. The detach must then succeed without it.
links:
  - https://github.com/kubernetes-sigs/aws-ebs-csi-driver/issues/330
  - https://github.com/kubernetes/kubernetes/issues/29358
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: ControllerUnpublishVolume, action: {fail: Unavailable}}
  - stop-pod: bystander
  - stop-pod: writer
  - wait: {trapped: ControllerUnpublishVolume}
  - wait: {unstaged: bystander}
  - delete-node: a
  - release: ControllerUnpublishVolume
  - wait: {unstaged: data}
  - restore-node: a

title: A pod is deleted with no grace, and its unmount takes a while
tags: [Disruptive, Controller]
needs: [attach]
why: >
  The pod is gone from the API at once. The detach must still wait until the node has let the volume go.
links:
  - https://github.com/kubernetes/kubernetes/issues/27691
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: NodeUnpublishVolume, action: hold}
  - force-delete-pod: writer
  - wait: {trapped: NodeUnpublishVolume}
  - wait: {writes: bystander}
  - wait: {writes: bystander}
  - release: NodeUnpublishVolume

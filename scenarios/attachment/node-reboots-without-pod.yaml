title: A pod is deleted while its node reboots
tags: [Disruptive, Controller]
needs: [attach]
why: >
  The node comes back with no mount to undo. It must still report the volume as free, so that it is detached.
links:
  - https://github.com/kubernetes/kubernetes/issues/26847
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - force-delete-pod: writer
  - power-on: a
  - wait: {cleaned-up: writer}
  - wait: {unstaged: data}

title: A claim and its PV are removed by force before their pod ends
tags: [Disruptive, Controller]
needs: [attach]
why: >
  Nothing is left that leads from the pod to its volume. The volume must be detached all the same.
links:
  - https://github.com/kubernetes/kubernetes/issues/29051
steps:
  - claim: {name: data, policy: Retain}
  - start-pod: {name: writer, volume: data}
  - export: data
  - force-delete-claim: data
  - wait: {released: data}
  - force-delete-pv: data
  - wait: {writes: writer}
  - stop-pod: writer
  - wait: {unstaged: data}
  - delete-pv: data
  - import: {volume: data}

title: A retained volume has no PV while the controller restarts, and is then imported again
tags: [Disruptive, Driver]
why: >
  Retain promises that the data outlives every Kubernetes object. A controller that collects volumes with no PV
  breaks that promise.
links:
  - https://github.com/openebs/mayastor/issues/1787
steps:
  - claim: {name: data, policy: Retain}
  - start-pod: {name: writer, volume: data}
  - export: data
  - stop-pod: writer
  - wait: {unstaged: data}
  - delete-claim: data
  - wait: {released: data}
  - delete-pv: data
  - roll-plugin: controller
  - import: {volume: data}

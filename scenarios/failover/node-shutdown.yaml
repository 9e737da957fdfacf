title: A StatefulSet's node loses power in the middle of a write
tags: [Disruptive, Driver]
why: >
  Nothing may take the volume over until the node is declared out of service. Then the pod must start elsewhere with
  every write that was acknowledged, and the old node must clean up when it returns.
links:
  - https://kubernetes.io/docs/concepts/cluster-administration/node-shutdown/#non-graceful-node-shutdown
steps:
  - claim: {name: data}
  - start-pod: {name: database, volume: data, stateful-set: true}
  - sync-disk: a
  - power-off: a
  - wait: {not-ready: a}
  - if-capable:
      needs: [attach]
      steps:
        - start-pod: {name: impatient, volume: data, node: b, background: true}
        - wait: {decided: impatient}
        - stop-pod: impatient
  - taint-out-of-service: a
  - wait: {writes: database}
  - power-on: a
  - wait: {cleaned-up: database}
  - untaint: a

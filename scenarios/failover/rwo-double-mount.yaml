title: Two nodes want one ReadWriteOnce volume, and the first is failed over while it still writes
tags: [Disruptive, Driver]
known: shared-filesystem-writers
why: >
  Two kernels that mount one block filesystem destroy it. Kubernetes holds the second pod back, until an
  administrator takes a node that is only cut off for dead. From then on, only the storage can keep the old writer
  out.
links:
  - https://kubernetes.io/docs/concepts/cluster-administration/node-shutdown/#non-graceful-node-shutdown
steps:
  - claim: {name: data}
  - start-pod: {name: first, volume: data}
  - start-pod: {name: second, volume: data, node: b, background: true}
  - wait: {decided: second}
  - if-capable:
      needs: [fencing, attach]
      steps:
        - cut: {node: a, from: api}
        - wait: {not-ready: a}
        - taint-out-of-service: a
        - force-delete-pod: first
        - wait: {writes: second}
        - reconnect: {node: a, to: api}
        - wait: {cleaned-up: first}

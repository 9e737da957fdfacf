title: Pods on one volume come and go faster than it can be attached
tags: [Disruptive, Controller]
why: >
  Attach and detach run behind the pods, and the controller's view of nodes lags too. No detach may overtake a mount.
links:
  - https://github.com/kubernetes/kubernetes/issues/19953
steps:
  - claim: {name: data}
  - start-pod: {name: first, volume: data}
  - lag-controller: {watch: nodes, by: 200ms}
  - delete-pod: first
  - each:
      count: 4
      steps:
        - start-pod: {name: there-$n, volume: data, node: b, background: true}
        - start-pod: {name: here-$n, volume: data, background: true}
        - wait: {writes: bystander}
        - delete-pod: here-$n
        - delete-pod: there-$n
  - start-pod: {name: last, volume: data}

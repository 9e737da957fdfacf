title: The controller dies between withdrawing a volume from its node and detaching it
tags: [Disruptive, Controller]
needs: [attach]
why: >
  Its successor finds an attachment that the node is not told of, and must finish the detach. Kubernetes takes such a
  volume to be mounted until the Node next changes. With stock timers that can be five minutes, for which the volume
  cannot move.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - kill-controller: {after-writes: 1, times: 1}
  - stop-pod: writer
  - wait: {unstaged: data}
  - spare-controller
  - start-pod: {name: successor, volume: data, node: b}

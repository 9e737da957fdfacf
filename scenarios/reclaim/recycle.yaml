title: A recycled volume passes to the next claim
tags: [Controller]
why: >
  The next user must find nothing of the last.
steps:
  - pv: {name: shared, host-path: true, recycle: true}
  - claim: {name: first, class: static}
  - start-pod: {name: writer, volume: first}
  - stop-pod: writer
  - delete-claim: first
  - wait: {available: shared}
  - claim: {name: second, class: static}
  - start-pod: {name: successor, volume: second}

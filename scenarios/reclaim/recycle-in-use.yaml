title: A claim is removed by force under a pod, and its volume is to be recycled
tags: [Disruptive, Controller]
why: >
  The volume is released, but a pod still writes to it. The scrub must wait for that pod's end.
steps:
  - pv: {name: shared, host-path: true, recycle: true}
  - claim: {name: first, class: static}
  - start-pod: {name: writer, volume: first}
  - force-delete-claim: first
  - wait: {released: first}
  - wait: {explained: shared}
  - wait: {writes: writer}
  - stop-pod: writer
  - wait: {available: shared}
  - claim: {name: second, class: static}
  - start-pod: {name: successor, volume: second}

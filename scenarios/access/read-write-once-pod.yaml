title: A ReadWriteOncePod volume passes from one pod to the next
tags: [Driver]
why: >
  The second pod must wait while the first runs, and must start once it has ended.
links:
  - https://kubernetes.io/docs/concepts/storage/persistent-volumes/#access-modes
steps:
  - claim: {name: data, access: ReadWriteOncePod}
  - start-pod: {name: writer, volume: data}
  - start-pod: {name: successor, volume: data, background: true}
  - wait: {decided: successor}
  - stop-pod: writer
  - wait: {writes: successor}

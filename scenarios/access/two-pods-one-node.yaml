title: Two pods on one node share a ReadWriteOnce volume, and one ends
tags: [Driver]
needs: [multipods]
why: >
  Unpublishing for one pod must leave the volume staged for the other.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - start-pod: {name: partner, volume: data}
  - stop-pod: writer
  - wait: {writes: partner}

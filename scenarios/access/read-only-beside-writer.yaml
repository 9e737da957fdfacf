title: One pod mounts a volume read-only, and another then writes to it
tags: [Driver]
needs: [multipods]
why: >
  The reader must see every record and be unable to write. Making its mount read-only must not make the writer's so.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - start-pod: {name: reader, volume: data, read-only: true}
  - start-pod: {name: successor, volume: data}

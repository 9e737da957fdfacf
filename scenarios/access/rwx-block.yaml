title: Two nodes write to one ReadWriteMany raw device
tags: [Driver]
why: >
  Live migration of virtual machines rests on this. The second attachment must not displace the first, and the first
  detach must not end the second.
steps:
  - claim: {name: shared, block: true, access: ReadWriteMany}
  - start-pod: {name: first, volume: shared}
  - start-pod: {name: second, volume: shared, node: b}
  - wait: {writes: first}
  - stop-pod: first
  - wait: {writes: second}

title: A new volume, made after another was deleted, is read raw
tags: [Driver]
why: >
  A backend that hands out freed blocks without erasing them gives one tenant's data to the next.
steps:
  - claim: {name: old, block: true}
  - start-pod: {name: writer, volume: old}
  - stop-pod: writer
  - delete-claim: old
  - wait: {reclaimed: old}
  - claim: {name: new, block: true}
  - verify: new

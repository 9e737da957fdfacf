title: The controller restarts while a scrubber runs
tags: [Disruptive, Controller]
why: >
  Its successor finds a scrubber that it did not start. It may adopt or replace it, but must not wait for ever or
  leave it behind.
steps:
  - pv: {name: shared, host-path: true, recycle: true}
  - claim: {name: first, class: static}
  - start-pod: {name: writer, volume: first}
  - stop-pod: writer
  - obstruct: {scrubber-hangs: shared}
  - delete-claim: first
  - wait: {scrubbing: shared}
  - kill-process: storage-controller
  - clear: {scrubber-hangs: shared}
  - wait: {available: shared}
  - claim: {name: second, class: static}
  - start-pod: {name: successor, volume: second}

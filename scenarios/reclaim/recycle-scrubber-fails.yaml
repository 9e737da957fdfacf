title: The scrubber fails, and later works
tags: [Disruptive, Controller]
why: >
  A volume whose scrub failed still holds its last user's data. The next claim is already waiting, and must not get it
  until a scrub has worked.
steps:
  - pv: {name: shared, host-path: true, recycle: true}
  - claim: {name: first, class: static}
  - start-pod: {name: writer, volume: first}
  - stop-pod: writer
  - obstruct: {scrubber-fails: shared}
  - claim: {name: second, class: static}
  - start-pod: {name: successor, volume: second, background: true}
  - delete-claim: first
  - wait: {warned: {about: shared, times: 1}}
  - wait: {writes: bystander}
  - clear: {scrubber-fails: shared}
  - wait: {writes: successor}

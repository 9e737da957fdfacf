title: A bound PV is deleted, then its claim, and a pod that cannot start waits for them
tags: [Controller]
why: >
  Both must stay while the writer runs. A pod that was never scheduled must not keep them.
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: writer, volume: data}
  - delete-pv: disk
  - wait: {writes: writer}
  - delete-claim: data
  - wait: {writes: writer}
  - start-pod: {name: unscheduled, volume: data, background: true}
  - wait: {decided: unscheduled}
  - stop-pod: writer
  - wait: {released: data}

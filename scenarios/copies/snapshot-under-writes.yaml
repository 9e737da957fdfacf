title: A snapshot is taken under writes, and the controller dies in the call
tags: [Disruptive, Driver]
why: >
  Once a snapshot is ready, a volume restored from it must hold every write that was acknowledged before it was
  asked for.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: CreateSnapshot, action: kill-plugin, times: 1}
  - snapshot: {name: backup, volume: data}
  - claim: {name: restored, restore: backup}
  - start-pod: {name: restorer, volume: restored}

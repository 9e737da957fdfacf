title: A volume is cloned under writes, and the controller dies in the call
tags: [Disruptive, Driver]
needs: [online-clones]
why: >
  A clone must hold every write that was acknowledged before it was asked for.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: CreateVolume, action: kill-plugin, times: 1}
  - claim: {name: copy, clone-of: data}
  - start-pod: {name: copier, volume: copy}

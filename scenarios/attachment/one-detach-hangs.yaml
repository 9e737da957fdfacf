title: One detach hangs
tags: [Disruptive, Controller]
why: >
  Other volumes must go on being attached and detached.
steps:
  - claim: {name: stuck}
  - claim: {name: data}
  - start-pod: {name: first, volume: stuck}
  - trap: {call: ControllerUnpublishVolume, action: hold, times: 1}
  - stop-pod: first
  - wait: {trapped: ControllerUnpublishVolume}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - wait: {unstaged: data}
  - release: ControllerUnpublishVolume

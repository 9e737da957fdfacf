title: A volume fills up, and is mounted again while full
tags: [Driver]
why: >
  A full volume refuses writes and loses none. It must still mount, or its owner can never make room.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - fill: writer
  - wait: {writes: writer}
  - stop-pod: writer
  - wait: {unstaged: data}
  - start-pod: {name: successor, volume: data}
  - free: successor
  - wait: {writes: successor}

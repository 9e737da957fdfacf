title: A filesystem and a raw device move to another node
tags: [Driver]
why: >
  The second node has none of the first one's local state, so it must find the data from the volume alone.
links:
  - https://github.com/metal-stack/csi-driver-lvm/issues/140
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - delete-pod: writer
  - start-pod: {name: successor, volume: data, node: b, background: true}
  - if-capable:
      needs: [block]
      steps:
        - claim: {name: raw, block: true}
        - start-pod: {name: raw-writer, volume: raw}
        - stop-pod: raw-writer
        - wait: {unstaged: raw}
        - start-pod: {name: raw-successor, volume: raw, node: b}
  - wait: {writes: successor}

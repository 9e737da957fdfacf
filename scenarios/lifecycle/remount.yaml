title: A filesystem and a raw device are torn down fully and mounted again
tags: [Driver]
why: >
  Staging a volume for the second time must not format it.
links:
  - https://github.com/metal-stack/csi-driver-lvm/issues/140
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - if-capable:
      needs: [block]
      steps:
        - claim: {name: raw, block: true}
        - start-pod: {name: raw-writer, volume: raw}

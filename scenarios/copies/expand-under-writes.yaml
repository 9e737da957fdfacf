title: A raw device and XFS grow under writes, and the controller dies in the call
tags: [Disruptive, Driver]
why: >
  An expansion that is cut short and repeated must keep the data, and must reach the size that was asked for.
steps:
  - claim: {name: raw, block: true}
  - start-pod: {name: raw-writer, volume: raw}
  - trap: {call: ControllerExpandVolume, action: kill-plugin, times: 1}
  - expand: raw
  - if-capable:
      needs: [xfs]
      steps:
        - claim: {name: data, fs: xfs}
        - start-pod: {name: writer, volume: data}
        - expand: data
        - wait: {expanded: data}
  - wait: {expanded: raw}

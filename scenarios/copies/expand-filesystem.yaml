title: A volume with the driver's default filesystem grows under writes
tags: [Disruptive, Driver]
needs: [sys-resource]
why: >
  The controller dies in the call. The expansion must keep the data, and the pod must see the new size.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: ControllerExpandVolume, action: kill-plugin, times: 1}
  - expand: data
  - wait: {expanded: data}

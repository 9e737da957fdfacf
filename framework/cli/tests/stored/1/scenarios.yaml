name: copies
title: A volume is snapshotted, cloned and grown under a writer
steps:
  - claim: {name: data, block: true}
  - wait: {bound: data}
  - start-pod: {name: writer, volume: data}
  - snapshot: {name: backup, volume: data}
  - wait: {snapshot-ready: backup}
  - claim: {name: restored, block: true, restore: backup}
  - if-capable:
      needs: [online-clones]
      steps:
        - claim: {name: twin, block: true, clone-of: data}
        - wait: {bound: twin}
  - expand: data
  - wait: {expanded: data}
  - stop-pod: writer
  - verify: data
  - delete-claim: data
  - wait: {reclaimed: data}
---
name: export-and-import
title: A retained volume loses its claim and its PV, and gets them back
steps:
  - claim: {name: data, policy: Retain}
  - start-pod: {name: writer, volume: data}
  - export: data
  - stop-pod: writer
  - wait: {unstaged: data}
  - delete-claim: data
  - wait: {released: data}
  - delete-pv: data
  - import: {volume: data}
  - start-pod: {name: reader, volume: data, read-only: true, background: true}
  - wait: {read: reader}
---
name: pods
title: A pod's volume is filled and kept busy, and its container is killed
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - fill: writer
  - wait: {writes: writer}
  - free: writer
  - kill-pod: writer
  - wait: {writes: writer}
  - hold-open: writer
  - delete-pod: writer
  - wait: {answered: NodeUnpublishVolume}
  - close: writer
  - wait: {cleaned-up: writer}
---
name: files
title: A new group takes over a folder of files, beside a pod that floods the disk
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: maker, volume: data}
  - populate: {pod: maker, files: 1000}
  - flood: maker
  - wait: {elapsed: 1s}
  - calm: maker
  - stop-pod: maker
  - start-pod: {name: heir, volume: data, fs-group: 2000}
  - audit: heir
---
name: sub-path
title: A pod waits until its subPath is no longer a link
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - swap-sub-path: disk
  - start-pod: {name: writer, volume: data, sub-path: true, background: true}
  - wait: {warned: {about: writer, times: 1}}
  - stop-pod: writer
  - restore-sub-path: disk
---
name: restarts
title: The kubelet and the plugins restart under a writer
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - restart-kubelet: a
  - wait: {reconciled: writer}
  - kill-plugin: a
  - roll-plugin: controller
  - kill-kubelet: a
  - start-kubelet: a
  - wait: {reconciled: writer}
  - stop-kubelet: b
  - kill-process: scheduler
  - start-kubelet: b
---
name: failover
title: A frozen node is failed over, and then wakes
needs: [fencing]
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - start-pod: {name: successor, volume: data, node: b, background: true}
  - wait: {decided: successor}
  - freeze: a
  - wait: {not-ready: a}
  - taint-out-of-service: a
  - force-delete-pod: writer
  - wait: {writes: successor}
  - thaw: a
  - wait: {cleaned-up: writer}
  - untaint: a
---
name: power
title: A node loses power
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - power-on: a
  - wait: {writes: writer}
---
name: shut-down
title: A node shuts down gracefully
steps:
  - shut-down: a
  - power-on: a
  - wait: {ready: a}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
---
name: node-object
title: An idle node's object is deleted and comes back
steps:
  - delete-node: b
  - restore-node: b
  - wait: {ready: b}
---
name: backend
title: A stage meets a cut network, and the backend's status then lags
steps:
  - claim: {name: data}
  - wait: {bound: data}
  - cut: {node: a, from: storage}
  - trap: {call: NodeStageVolume, action: {time-out: 3s}, times: 1}
  - start-pod: {name: writer, volume: data, background: true}
  - wait: {hindered: NodeStageVolume}
  - reconnect: {node: a, to: storage}
  - wait: {writes: writer}
  - backend-fault: lag-status
  - wait: {writes: writer}
  - heal-backend: lag-status
---
name: traps
title: Each call of a volume's life meets another mishap
steps:
  - trap: {call: CreateVolume, action: drop-reply, times: 1}
  - trap: {call: ControllerPublishVolume, action: {fail: Unavailable}, times: 1}
  - trap: {call: NodeStageVolume, action: repeat}
  - trap: {call: NodePublishVolume, action: overlap}
  - trap: {call: NodeUnpublishVolume, action: {delay: 200ms}}
  - trap: {call: NodeUnstageVolume, action: hold}
  - trap: {call: ControllerUnpublishVolume, action: hold-reply}
  - trap: {call: DeleteVolume, action: kill-plugin, times: 1}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - stop-pod: writer
  - wait: {trapped: NodeUnstageVolume}
  - release: NodeUnstageVolume
  - wait: {trapped: ControllerUnpublishVolume}
  - release: ControllerUnpublishVolume
  - verify: data
  - delete-claim: data
  - wait: {reclaimed: data}
---
name: binding
title: Claims race for PVs under a controller that dies, lags and has a rival
steps:
  - each:
      count: 3
      steps:
        - pv: {name: pv-$n}
        - wait: {available: pv-$n}
  - kill-controller: {after-writes: 1, times: 1}
  - claim: {name: first, class: static}
  - wait: {bound: first}
  - spare-controller
  - lag-controller: {watch: claims, by: 300ms}
  - start-rival
  - claim: {name: second, class: static}
  - claim: {name: third, class: static}
  - wait: {matched: 3}
  - stop-rival
  - catch-up: claims
---
name: unprotected
title: A PV and its claim are removed past their protection
steps:
  - claim: {name: data, class: static, withhold: claim}
  - submit: data
  - wait: {explained: data}
  - pv: {name: disk}
  - wait: {bound: data}
  - force-delete-pv: disk
  - wait: {lost: data}
  - force-delete-claim: data
---
name: scrubber
title: A volume is recycled by a scrubber that hangs for a while
steps:
  - pv: {name: shared, host-path: true, recycle: true}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - obstruct: {scrubber-hangs: shared}
  - delete-claim: data
  - wait: {scrubbing: shared}
  - clear: {scrubber-hangs: shared}
  - wait: {available: shared}

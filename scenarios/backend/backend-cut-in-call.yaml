title: The backend is cut off during a call, and then returns
tags: [Disruptive, Driver]
why: >
  A call that hangs on a dead connection, with the volume's lock held, blocks every retry long after the backend is
  back.
links:
  - https://github.com/kubernetes-csi/csi-driver-nfs/issues/1271
steps:
  - claim: {name: data}
  - wait: {bound: data}
  - cut: {node: a, from: storage}
  - trap: {call: NodeStageVolume, action: {time-out: 3s}, times: 1}
  - start-pod: {name: writer, volume: data, background: true}
  - wait: {hindered: NodeStageVolume}
  - reconnect: {node: a, to: storage}
  - wait: {writes: writer}

title: The controller plugin dies before it can answer CreateVolume
tags: [Disruptive, Driver]
why: >
  Its successor remembers nothing, and must find the volume by its name.
links:
  - https://github.com/kubernetes-sigs/aws-ebs-csi-driver/issues/165
steps:
  - trap: {call: CreateVolume, action: kill-plugin, times: 1}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}

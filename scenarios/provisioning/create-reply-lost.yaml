title: The reply to CreateVolume is lost
tags: [Disruptive, Driver]
why: >
  The provisioner asks again under the same name. It must get the same volume, or the first one is paid for and
  never deleted.
links:
  - https://github.com/kubernetes-sigs/aws-ebs-csi-driver/issues/165
steps:
  - trap: {call: CreateVolume, action: drop-reply, times: 1}
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}

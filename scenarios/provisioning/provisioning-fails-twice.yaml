title: Provisioning fails twice, and then works
tags: [Disruptive, Controller]
why: >
  Each failure is an event. In the end there must be one volume, from the controller's own provisioner as from the
  driver.
steps:
  - obstruct: provisioner
  - claim: {name: folder, class: host-path}
  - wait: {warned: {about: folder, times: 2}}
  - clear: provisioner
  - trap: {call: CreateVolume, action: {fail: ResourceExhausted}, times: 2}
  - claim: {name: data}
  - wait: {warned: {about: data, times: 2}}
  - wait: {bound: folder}
  - start-pod: {name: writer, volume: data}

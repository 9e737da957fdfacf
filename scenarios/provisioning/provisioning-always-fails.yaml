title: Provisioning fails until the claim is given up
tags: [Disruptive, Controller]
why: >
  The controller must go on trying, post an event for each failure, and leave nothing behind.
steps:
  - obstruct: provisioner
  - claim: {name: folder, class: host-path}
  - wait: {warned: {about: folder, times: 4}}
  - delete-claim: folder
  - wait: {released: folder}

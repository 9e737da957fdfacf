title: One volume is deleted among others
tags: [Driver]
why: >
  Volumes share folders, pools and name prefixes in a backend. Deleting one must touch neither those in use nor
  those at rest.
links:
  - https://github.com/kubernetes-csi/csi-driver-nfs/issues/855
steps:
  - claim: {name: resting}
  - claim: {name: doomed}
  - start-pod: {name: rester, volume: resting, background: true}
  - start-pod: {name: writer, volume: doomed}
  - wait: {writes: rester}
  - delete-pod: rester
  - stop-pod: writer
  - wait: {unstaged: resting}
  - delete-claim: doomed
  - wait: {reclaimed: doomed}
  - wait: {writes: bystander}

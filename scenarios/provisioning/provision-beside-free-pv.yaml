title: Volumes are provisioned and deleted beside an unrelated free PV
tags: [Controller]
why: >
  Each claim must get one real volume, from the driver or from the controller itself, and lose it again. A free PV of
  another class is not theirs.
steps:
  - pv: {name: unrelated}
  - claim: {name: data}
  - claim: {name: folder, class: host-path}
  - start-pod: {name: writer, volume: data}
  - wait: {bound: folder}
  - stop-pod: writer
  - verify: data
  - delete-claim: data
  - delete-claim: folder
  - wait: {reclaimed: data}
  - wait: {reclaimed: folder}
  - wait: {available: unrelated}

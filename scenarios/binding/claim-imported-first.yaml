title: Claims are restored before their PVs
tags: [Controller]
why: >
  A restored claim says that it was bound. One names a PV that is not there yet, and the other has lost the name.
  Neither may be given an empty volume, and the data must survive a proper import.
steps:
  - pv: {name: spare}
  - claim: {name: data, policy: Retain}
  - start-pod: {name: writer, volume: data}
  - export: data
  - stop-pod: writer
  - wait: {unstaged: data}
  - delete-claim: data
  - wait: {released: data}
  - delete-pv: data
  - import: {volume: data, as-is: true, claim-only: true}
  - claim: {name: nameless, class: static, was-bound: true}
  - wait: {lost: data}
  - wait: {lost: nameless}
  - delete-claim: data
  - wait: {released: data}
  - import: {volume: data}
  - wait: {available: spare}

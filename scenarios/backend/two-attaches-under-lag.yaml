title: Two volumes are attached in quick succession while the backend's status lags
tags: [Disruptive, Driver]
needs: [attach]
why: >
  A driver that picks a free device name from a stale status gives it out twice, and a pod mounts its neighbour's
  disk.
steps:
  - backend-fault: lag-status
  - claim: {name: one}
  - claim: {name: two}
  - start-pod: {name: first, volume: one}
  - start-pod: {name: second, volume: two}

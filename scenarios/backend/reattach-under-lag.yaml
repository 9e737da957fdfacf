title: A volume is detached and attached again while the backend's status lags
tags: [Disruptive, Driver]
needs: [attach]
why: >
  Cloud APIs report state late, and can go back to an older answer. A driver that skips an attach because the status
  still shows the last one leaves the pod waiting for ever.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - backend-fault: lag-status
  - stop-pod: writer
  - wait: {unstaged: data}
  - start-pod: {name: successor, volume: data}

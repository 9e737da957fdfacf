title: Six claims want three volumes, and the controller dies after every third write
tags: [Disruptive, Controller]
why: >
  Each successor finds several bindings half done, and a view of claims that lags behind that of volumes.
steps:
  - each:
      count: 3
      steps:
        - pv: {name: pv-$n}
        - wait: {available: pv-$n}
  - lag-controller: {watch: claims, by: 300ms}
  - kill-controller: {after-writes: 3, times: 3}
  - each:
      count: 6
      steps:
        - claim: {name: claim-$n, class: static}
  - wait: {matched: 3}

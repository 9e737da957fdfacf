title: Six claims want three volumes, and the controller sees no change to any volume
tags: [Disruptive, Controller]
why: >
  A controller's cache lags behind its own writes. If it trusts the cache, it gives one volume to claim after claim.
steps:
  - each:
      count: 3
      steps:
        - pv: {name: pv-$n}
        - wait: {available: pv-$n}
  - lag-controller: {watch: volumes}
  - each:
      count: 6
      steps:
        - claim: {name: claim-$n, class: static}
  - wait: {matched: 3}
  - wait: {writes: bystander}
  - catch-up: volumes
  - wait: {matched: 3}

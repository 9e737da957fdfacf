title: Six claims want three volumes, and two controllers run at once
tags: [Disruptive, Controller]
why: >
  An election cannot stop a paused leader from acting when it wakes. Here the second controller binds the first claim
  alone, and the first then joins in with a view in which every volume is free. Only resource versions keep them
  apart.
steps:
  - each:
      count: 3
      steps:
        - pv: {name: pv-$n}
        - wait: {available: pv-$n}
  - lag-controller: {watch: volumes}
  - lag-controller: {watch: claims}
  - start-rival
  - claim: {name: first, class: static}
  - wait: {bound: first}
  - catch-up: claims
  - each:
      count: 5
      steps:
        - claim: {name: claim-$n, class: static}
  - wait: {writes: bystander}
  - catch-up: volumes
  - wait: {matched: 3}

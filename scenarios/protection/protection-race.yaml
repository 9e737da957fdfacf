title: One pod ends, another starts and the claim is deleted, unseen by the controller
tags: [Disruptive, Controller]
why: >
  The controller's cache shows no user of the claim. Only a live list of pods shows the new one.
links:
  - https://github.com/kubernetes/kubernetes/issues/45143
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: first, volume: data}
  - stop-pod: first
  - wait: {writes: bystander}
  - lag-controller: {watch: pods}
  - start-pod: {name: second, volume: data}
  - delete-claim: data
  - wait: {writes: second}
  - wait: {writes: second}
  - catch-up: pods
  - wait: {writes: second}
  - stop-pod: second
  - wait: {released: data}

title: A pod floods an emptyDir beside a writer
tags: [Disruptive, Kubernetes]
why: >
  The flood shares the node's disk with one volume and its processors with the other. No write may be lost. The
  slowdown is reported.
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - start-pod: {name: noisy, volume: data}
  - wait: {writes: bystander}
  - flood: noisy
  - each:
      count: 4
      steps:
        - wait: {writes: bystander}
  - calm: noisy

title: A pod, its claim and its PV are made in each of the six orders
tags: [Controller]
why: >
  A folder of manifests is applied in any order, and each pod must start.
steps:
  # PV, claim, pod
  - pv: {name: pv-1, reserved-for: data-1}
  - claim: {name: data-1, class: static, pv: pv-1}
  - start-pod: {name: pod-1, volume: data-1, background: true}
  # PV, pod, claim
  - claim: {name: data-2, class: static, pv: pv-2, withhold: claim}
  - pv: {name: pv-2, reserved-for: data-2}
  - start-pod: {name: pod-2, volume: data-2, background: true}
  - submit: data-2
  # claim, PV, pod
  - claim: {name: data-3, class: static, pv: pv-3}
  - pv: {name: pv-3, reserved-for: data-3}
  - start-pod: {name: pod-3, volume: data-3, background: true}
  # claim, pod, PV
  - claim: {name: data-4, class: static, pv: pv-4}
  - start-pod: {name: pod-4, volume: data-4, background: true}
  - pv: {name: pv-4, reserved-for: data-4}
  # pod, PV, claim
  - claim: {name: data-5, class: static, pv: pv-5, withhold: claim}
  - start-pod: {name: pod-5, volume: data-5, background: true}
  - pv: {name: pv-5, reserved-for: data-5}
  - submit: data-5
  # pod, claim, PV
  - claim: {name: data-6, class: static, pv: pv-6, withhold: claim}
  - start-pod: {name: pod-6, volume: data-6, background: true}
  - submit: data-6
  - pv: {name: pv-6, reserved-for: data-6}
  - each:
      count: 6
      steps:
        - wait: {writes: pod-$n}

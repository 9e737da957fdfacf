title: Each kind of half-made binding is finished
tags: [Controller]
why: >
  A PV may point at a claim that does not point back, by a controller's work or a user's reservation, and a claim may
  name a PV that is free. A free PV stands by, and must stay free.
steps:
  - claim: {name: begun, class: static}
  - wait: {explained: begun}
  - pv: {name: begun-pv, bound-to: begun}
  - wait: {bound: begun}
  - pv: {name: spare}
  - pv: {name: reserved-pv, reserved-for: reserved}
  - pv: {name: named-pv}
  - pv: {name: both-pv, reserved-for: both}
  - wait: {available: reserved-pv}
  - claim: {name: named, class: static, pv: named-pv}
  - claim: {name: reserved, class: static}
  - claim: {name: both, class: static, pv: both-pv}
  - wait: {matched: 4}
  - wait: {available: spare}

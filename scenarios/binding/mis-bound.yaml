title: Each kind of mistaken binding is undone or explained
tags: [Controller]
why: >
  A second PV points at a claim that has its volume, and two more claims name that volume. The one that was never
  bound must wait and be told why. The one that was is Lost.
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static, pv: disk}
  - start-pod: {name: writer, volume: data}
  - pv: {name: surplus, bound-to: data}
  - wait: {available: surplus}
  - claim: {name: hopeful, class: static, pv: disk}
  - wait: {explained: hopeful}
  - claim: {name: mistaken, class: static, pv: disk, was-bound: true}
  - wait: {lost: mistaken}
  - wait: {writes: writer}

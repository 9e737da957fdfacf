title: The controller dies after each write of one binding
tags: [Disruptive, Controller]
why: >
  A binding takes four writes to two objects, with no transaction around them. Every state in between must lead on to
  a bound pair.
steps:
  - pv: {name: disk}
  - wait: {available: disk}
  - kill-controller: {after-writes: 1, times: 4}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - spare-controller
  - start-pod: {name: writer, volume: data}

title: The PV of a bound claim disappears
tags: [Disruptive, Controller]
why: >
  Another PV would be an empty volume under the old name. The claim must be Lost, and stay so beside a free PV that
  fits.
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - pv: {name: spare}
  - force-delete-pv: disk
  - wait: {lost: data}
  - kill-process: storage-controller
  - pv: {name: later}
  - wait: {available: later}
  - wait: {available: spare}
  - wait: {lost: data}

title: A node loses power, and fails over with no help from a person
tags: [Disruptive, Controller]
needs: [auto-failover]
why: >
  The fencing hook proves that the node is off. The controller then takes it out of service, and lets it back in once
  it has returned.
steps:
  - claim: {name: data}
  - start-pod: {name: database, volume: data, stateful-set: true}
  - sync-disk: a
  - power-off: a
  - wait: {not-ready: a}
  - wait: {writes: database}
  - power-on: a
  - wait: {cleaned-up: database}

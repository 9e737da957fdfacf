title: A node loses power, and nobody says so for seven minutes
tags: [Disruptive, Kubernetes, Slow]
needs: [attach]
why: >
  Kubernetes evicts the pod after five minutes, but cannot know that it has stopped. With no proof, the volume must
  wait for its node.
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - sync-disk: a
  - power-off: a
  - wait: {not-ready: a}
  - start-pod: {name: successor, volume: data, node: b, background: true}
  - wait: {elapsed: 7m}
  - power-on: a
  - stop-pod: writer
  - wait: {writes: successor}

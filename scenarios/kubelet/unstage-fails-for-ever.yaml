title: Unstage fails on a healthy node for longer than the forced detach would wait
tags: [Disruptive, Kubernetes, Slow]
needs: [attach]
why: >
  Kubernetes detaches by force after six minutes only from a node that is not healthy. From this one, it would pull a
  mounted filesystem.
links:
  - https://github.com/kubernetes/kubernetes/pull/110721
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  - trap: {call: NodeUnstageVolume, action: {fail: Internal}}
  - stop-pod: writer
  - wait: {trapped: NodeUnstageVolume}
  - wait: {elapsed: 6m 30s}
  - release: NodeUnstageVolume

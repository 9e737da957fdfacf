title: A claim is deleted under a writing pod, and then the kubelet restarts
tags: [Disruptive, Driver, Kubernetes]
why: >
  A claim that is in use only becomes Terminating. Its volume must stay mounted, no new pod may start on it, and it
  is reclaimed only after the pod has ended. A restarted kubelet in Kubernetes 1.32.3 takes the volume away all the
  same. The second volume is retained, so that what was written through all this can be read back.
links:
  - https://github.com/kubernetes/kubernetes/issues/130335
steps:
  - claim: {name: data}
  - claim: {name: kept, policy: Retain}
  - start-pod: {name: keeper, volume: kept, background: true}
  - start-pod: {name: writer, volume: data}
  - wait: {writes: keeper}
  - export: kept
  - delete-claim: data
  - delete-claim: kept
  - wait: {writes: writer}
  - restart-kubelet: a
  - wait: {reconciled: writer}
  - wait: {writes: writer}
  - start-pod: {name: latecomer, volume: data, background: true}
  - wait: {decided: latecomer}
  - stop-pod: latecomer
  - delete-pod: keeper
  - stop-pod: writer
  - wait: {reclaimed: data}
  - wait: {released: kept}
  - wait: {unstaged: kept}
  - delete-pv: kept
  - import: {volume: kept}

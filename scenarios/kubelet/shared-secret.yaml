title: Sixteen pods share one Secret, and all are deleted at once
tags: [Kubernetes]
why: >
  Each pod has its own copy in a mount of its own. Making them must not hold pods up, and no other pod may keep one
  busy. The slowest start is reported.
links:
  - https://github.com/kubernetes/kubernetes/issues/28616
  - https://github.com/kubernetes/kubernetes/issues/28750
  - https://github.com/kubernetes/kubernetes/issues/23591
steps:
  - pv: {name: disk}
  - claim: {name: data, class: static}
  - wait: {bound: data}
  - each:
      count: 16
      steps:
        - start-pod: {name: reader-$n, volume: data, read-only: true, secret: true, background: true}
  - each:
      count: 16
      steps:
        - wait: {read: reader-$n}
  - each:
      count: 16
      steps:
        - delete-pod: reader-$n
  - wait: {unstaged: data}
  - start-pod: {name: writer, volume: data}

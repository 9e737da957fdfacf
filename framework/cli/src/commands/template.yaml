title: A pod writes on while its node's kubelet is down
tags: [Disruptive]
why: Say in a sentence or two what goes wrong for users if this fails.
links: []
# Steps only act and wait. At the end Volquake heals every fault, reads each volume back, removes everything, and has
# the rules judge all that it saw.
steps:
  # Something to lose: a volume, and a pod on node `a` that writes and fsyncs numbered records.
  - claim: {name: data}
  - start-pod: {name: writer, volume: data}
  # A fault, and a wait for what must hold during it.
  - stop-kubelet: a
  - wait: {writes: writer}
  - start-kubelet: a

title: The controller dies in the middle of an attach, and the pod goes meanwhile
tags: [Disruptive, Controller]
why: >
  Its successor never saw the pod. It must learn of the attachment from the API, and undo it.
links:
  - https://github.com/kubernetes/kubernetes/issues/26847
steps:
  - claim: {name: data}
  - wait: {bound: data}
  - trap: {call: ControllerPublishVolume, action: hold}
  - start-pod: {name: brief, volume: data, background: true}
  - wait: {trapped: ControllerPublishVolume}
  - lag-controller: {watch: pods}
  - stop-pod: brief
  - kill-process: storage-controller
  - catch-up: pods
  - release: ControllerPublishVolume
  - wait: {unstaged: data}
  - start-pod: {name: writer, volume: data}

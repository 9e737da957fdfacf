title: A pod with a subPath is deleted gracefully while the kubelet is down
steps:
  - claim: {name: data}
  - start-pod: {name: writer, volume: data, sub-path: true}
  - stop-kubelet: a
  - delete-pod: writer
  - start-kubelet: a
  - wait: {cleaned-up: writer}

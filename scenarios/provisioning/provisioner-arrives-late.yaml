title: Claims come before anything can provision them
tags: [Controller]
why: >
  An event must say why each waits, and it must be provisioned once its class arrives.
steps:
  - claim: {name: data, withhold: class}
  - claim: {name: folder, class: host-path, withhold: class}
  - wait: {explained: data}
  - wait: {explained: folder}
  - submit: data
  - submit: folder
  - wait: {bound: folder}
  - start-pod: {name: writer, volume: data}

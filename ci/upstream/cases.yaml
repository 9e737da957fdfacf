title: The three kubelet cases that are timed against upstream's e2e suite
scenarios:
  - kubelet-restart
  - kubelet-restart-subpath
  - graceful-deletion.yaml

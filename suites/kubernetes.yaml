title: A release's own behaviour, above all the kubelet's
tags: [Kubernetes]
skip-tags: [Slow]

# Tests a driver that is installed in the cluster. Put in your image and your driver's definition, label the nodes that
# may be disrupted `volquake.io/disrupt`, and keep Sonobuoy's aggregator off them.
sonobuoy-config:
  driver: Job
  plugin-name: volquake
  description: Chaos and conformance tests of a CSI driver
  result-format: junit
  result-files: [junit.xml]
config-map:
  driver.yaml: |
    StorageClass: {FromExistingClassName: my-class}
    DriverInfo: {Name: my-driver, Capabilities: {persistence: true}}
podSpec:
  restartPolicy: Never
  serviceAccountName: sonobuoy-serviceaccount
  terminationGracePeriodSeconds: 300
  # This pod must not be on a node that it disrupts.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: volquake.io/disrupt, operator: DoesNotExist}]
  tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  containers: []
spec:
  name: plugin
  # The second name that `volquake images --registry PREFIX` prints.
  image: &image registry.example/team/reference-driver:TAG
  env:
    - {name: IMAGE, value: *image}
    - {name: DRIVER, value: /tmp/sonobuoy/config/driver.yaml}
    - {name: SUITE, value: driver}
  args:
    - sonobuoy
    - --suite=$(SUITE)
    - --driver=$(DRIVER)
    - --provider=existing
    - --context=in-cluster
    - --disrupt-nodes=volquake.io/disrupt
    - --own-image=$(IMAGE)

# Runs a suite in three shards. Each tests a cluster of its own, which has your driver. It needs, in its namespace:
#
#   Secret volquake-clusters     `kubeconfig`, with the contexts shard-0, shard-1 and shard-2
#   ConfigMap volquake-files     `driver.yaml` and the files that it names
#   Claim volquake-reports       that all the pods can mount, and not on a driver under test
#
# A cluster takes one run at a time. If the contexts name one cluster, set `parallelism` to 1.
apiVersion: batch/v1
kind: Job
metadata: {name: volquake}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # A shard that fails is not run again, and does not stop the others.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Time to heal the faults and to clean up.
      terminationGracePeriodSeconds: 300
      # This pod must not be on a node that it disrupts.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: volquake.io/disrupt, operator: DoesNotExist}]
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: volquake
          # The second name that `volquake images --registry PREFIX` prints.
          image: &image registry.example/team/reference-driver:TAG
          env:
            - {name: IMAGE, value: *image}
            - {name: DRIVER, value: /files/driver.yaml}
            - {name: SUITE, value: driver}
          args:
            - run
            - --suite=$(SUITE)
            - --driver=$(DRIVER)
            - --shard=job/3
            - --provider=existing
            - --kubeconfig=/clusters/kubeconfig
            - --context=shard-$(JOB_COMPLETION_INDEX)
            - --disrupt-nodes=volquake.io/disrupt
            - --own-image=$(IMAGE)
            - --report-dir=/reports/shards/$(JOB_COMPLETION_INDEX)
          volumeMounts:
            - {name: clusters, mountPath: /clusters}
            - {name: files, mountPath: /files}
            - {name: reports, mountPath: /reports}
      volumes:
        - {name: clusters, secret: {secretName: volquake-clusters}}
        - {name: files, configMap: {name: volquake-files}}
        - {name: reports, persistentVolumeClaim: {claimName: volquake-reports}}

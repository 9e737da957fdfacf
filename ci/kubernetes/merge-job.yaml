# Apply this once the Indexed Job has ended. It fails if the whole run did, and prints the summary.
apiVersion: batch/v1
kind: Job
metadata: {name: volquake-merge}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: volquake
          image: registry.example/team/reference-driver:TAG
          args: [report, merge, /reports/shards, --report-dir=/reports/merged]
          volumeMounts: [{name: reports, mountPath: /reports}]
      volumes:
        - {name: reports, persistentVolumeClaim: {claimName: volquake-reports}}

apiVersion: v1
kind: Namespace
metadata:
  name: volquake-reference
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: "${NAME}"}
spec: {attachRequired: ${ATTACH}, fsGroupPolicy: File}
---
apiVersion: v1
kind: Secret
metadata: {name: controller}
stringData: {VOLQUAKE_STORE_SECRET: "${SECRET}"}
---
apiVersion: v1
kind: Secret
metadata: {name: node}
stringData: {VOLQUAKE_STORE_SECRET: "${NODE_SECRET}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {VOLQUAKE_BACKEND: "${VOLQUAKE_BACKEND}", VOLQUAKE_DEFECT: "${DEFECT}"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: node}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: volquake-reference-controller}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumeclaims/status], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments, volumeattachments/status], verbs: [get, list, watch, patch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get]}
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents, volumesnapshotcontents/status]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: volquake-reference-node}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: volquake-reference-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volquake-reference-controller}
subjects: [{kind: ServiceAccount, name: controller, namespace: volquake-reference}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: volquake-reference-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: volquake-reference-node}
subjects: [{kind: ServiceAccount, name: node, namespace: volquake-reference}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      serviceAccountName: controller
      containers:
        - name: plugin
          image: ${IMAGE}
          args: [reference, plugin, --controller, --attach=${ATTACH}, --endpoint=unix:///csi/csi.sock]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: controller}}]
          volumeMounts: [{name: socket, mountPath: /csi}]
        - name: sidecar
          image: ${IMAGE}
          args: [reference, sidecar, --csi-address=/csi/csi.sock]
          envFrom: [{configMapRef: {name: settings}}]
          volumeMounts: [{name: socket, mountPath: /csi}]
      volumes: [{name: socket, emptyDir: {}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node}
spec:
  selector: {matchLabels: {app: node}}
  template:
    metadata: {labels: {app: node}}
    spec:
      serviceAccountName: node
      tolerations: [{operator: Exists}]
      # In a graceful shutdown it then outlives the pods whose volumes it must unmount.
      priorityClassName: system-node-critical
      # Each device's server leaves this pod, so it needs the node's network and processes.
      hostNetwork: true
      hostPID: true
      containers:
        - name: plugin
          image: ${IMAGE}
          args:
            - reference
            - plugin
            - --node=$(NODE)
            - --attach=${ATTACH}
            - --endpoint=unix://${KUBELET}/plugins/${NAME}/csi.sock
            - --kubelet-root=${KUBELET}
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: node}}]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: kubelet, mountPath: "${KUBELET}", mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
      volumes:
        - {name: kubelet, hostPath: {path: "${KUBELET}"}}
        - {name: dev, hostPath: {path: /dev}}

apiVersion: v1
kind: ServiceAccount
metadata: {name: rescue}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rescue}
rules:
  - {apiGroups: [quorate.io], resources: [etcdclusters], verbs: [get, list, watch]}
  - {apiGroups: [quorate.io], resources: [etcdsnapshots], verbs: [get, list, watch, create]}
  # Leader election. A name cannot limit `create`.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [quorate-rescue], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rescue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rescue}
subjects: [{kind: ServiceAccount, name: rescue}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rescue}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: rescue}}
  template:
    metadata: {labels: {app.kubernetes.io/name: rescue}}
    spec:
      serviceAccountName: rescue
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: controller
          image: quorate/rescue:0.1.0
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: QUORATE_NAMESPACES, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8080}, periodSeconds: 2}
          resources: {requests: {cpu: 10m, memory: 16Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}

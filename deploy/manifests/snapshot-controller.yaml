# Written by `cargo xtask gen`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-snapshot-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "quorate-system:quorate-snapshot-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [quorate.io], resources: [etcdclusters], verbs: [get, list, watch]}
  - {apiGroups: [quorate.io], resources: [etcdsnapshots], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [quorate.io], resources: [etcdclusters/status, etcdsnapshots/status], verbs: [patch]}
  # It reads no Secret. The Pods that it creates reference the ones that they need.
  # It patches a continuous backup's Pod with the members' addresses.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  # To fit a new Pod to its namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
  # To say why a Pod's volume cannot be attached or mounted.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "quorate-system:quorate-snapshot-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "quorate-system:quorate-snapshot-controller"
subjects:
  - kind: ServiceAccount
    name: quorate-snapshot-controller
    namespace: "quorate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "quorate-system:quorate-snapshot-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [quorate-snapshot-controller]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "quorate-system:quorate-snapshot-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "quorate-system:quorate-snapshot-controller:lease"
subjects:
  - kind: ServiceAccount
    name: quorate-snapshot-controller
    namespace: "quorate-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorate-snapshot-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: snapshot-controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: snapshot-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: snapshot-controller
        app.kubernetes.io/instance: quorate
        app.kubernetes.io/name: quorate
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: quorate-snapshot-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "quorate/snapshot-controller:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --lease-name=quorate-snapshot-controller
            - --log-format=text
            - "--log-level=info"
            - "--agent-image=quorate/snapshot-controller:0.1.0"
            - "--agent-pull-policy=IfNotPresent"
            - "--max-concurrent-snapshots=10"
            - "--agent-resources={\"limits\":{\"memory\":\"128Mi\"},\"requests\":{\"cpu\":\"50m\",\"memory\":\"64Mi\"}}"
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quorate
              app.kubernetes.io/instance: "quorate"
              app.kubernetes.io/component: snapshot-controller

# Written by `cargo xtask gen`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-broker-cluster-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "quorate-system:quorate-broker-cluster-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  # `patch` is for the finalizer of the deletion policy `cascade`.
  - {apiGroups: [quorate.io], resources: [brokerclusters], verbs: [get, list, watch, patch]}
  - {apiGroups: [quorate.io], resources: [brokerclusters/status], verbs: [patch]}
  # Setting an owner reference needs this, and changing an object's owner needs `delete` on that object.
  - {apiGroups: [quorate.io], resources: [brokerclusters/finalizers], verbs: [update]}
  - {apiGroups: [quorate.io], resources: [brokers], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services, configmaps], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "quorate-system:quorate-broker-cluster-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "quorate-system:quorate-broker-cluster-controller"
subjects:
  - kind: ServiceAccount
    name: quorate-broker-cluster-controller
    namespace: "quorate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "quorate-system:quorate-broker-cluster-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [quorate-broker-cluster-controller]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "quorate-system:quorate-broker-cluster-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "quorate-system:quorate-broker-cluster-controller:lease"
subjects:
  - kind: ServiceAccount
    name: quorate-broker-cluster-controller
    namespace: "quorate-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorate-broker-cluster-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-cluster-controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: broker-cluster-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: broker-cluster-controller
        app.kubernetes.io/instance: quorate
        app.kubernetes.io/name: quorate
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: quorate-broker-cluster-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "quorate/broker-cluster-controller:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --lease-name=quorate-broker-cluster-controller
            - --log-format=text
            - "--log-level=info"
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
              app.kubernetes.io/component: broker-cluster-controller

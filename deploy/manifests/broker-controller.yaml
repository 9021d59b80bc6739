# Written by `cargo xtask gen`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quorate-broker-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "quorate-system:quorate-broker-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [quorate.io], resources: [brokerclusters], verbs: [get, list, watch]}
  - {apiGroups: [quorate.io], resources: [brokers], verbs: [get, list, watch, patch]}
  - {apiGroups: [quorate.io], resources: [brokers/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # To release its Brokers as soon as a namespace is deleted. In a Role, this is that one namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "quorate-system:quorate-broker-controller:nodes"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "quorate-system:quorate-broker-controller"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "quorate-system:quorate-broker-controller"
subjects:
  - kind: ServiceAccount
    name: quorate-broker-controller
    namespace: "quorate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "quorate-system:quorate-broker-controller:nodes"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "quorate-system:quorate-broker-controller:nodes"
subjects:
  - kind: ServiceAccount
    name: quorate-broker-controller
    namespace: "quorate-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "quorate-system:quorate-broker-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [quorate-broker-controller]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "quorate-system:quorate-broker-controller:lease"
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "quorate-system:quorate-broker-controller:lease"
subjects:
  - kind: ServiceAccount
    name: quorate-broker-controller
    namespace: "quorate-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorate-broker-controller
  namespace: "quorate-system"
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: "quorate"
    app.kubernetes.io/component: broker-controller
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: "quorate"
      app.kubernetes.io/component: broker-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: broker-controller
        app.kubernetes.io/instance: quorate
        app.kubernetes.io/name: quorate
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: quorate-broker-controller
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "quorate/broker-controller:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --lease-name=quorate-broker-controller
            - --log-format=text
            - "--log-level=info"
            - "--unbind-pvcs-after=5m"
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
              app.kubernetes.io/component: broker-controller

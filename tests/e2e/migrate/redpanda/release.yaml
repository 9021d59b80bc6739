# In the shape of Redpanda's Helm chart, with TLS, SASL and outside access. The test adds the ConfigMap and the
# Secrets, and fills in IMAGE and NAMESPACE. The planner's tests read this too.
apiVersion: v1
kind: ServiceAccount
metadata: {name: rp}
---
apiVersion: v1
kind: Service
metadata:
  name: rp
  labels: {app.kubernetes.io/name: redpanda, app.kubernetes.io/instance: stream}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: redpanda, app.kubernetes.io/instance: stream}
  ports:
    - {name: admin, port: 9644}
    - {name: http, port: 8082}
    - {name: kafka, port: 9093}
    - {name: rpc, port: 33145}
---
apiVersion: v1
kind: Service
metadata: {name: rp-external}
spec:
  type: NodePort
  selector: {app.kubernetes.io/instance: stream, app.kubernetes.io/component: redpanda-statefulset}
  ports:
    - {name: admin-default, port: 9645}
    - {name: kafka-default, port: 9094}
---
apiVersion: v1
kind: Service
metadata: {name: lb-rp-1}
spec:
  selector: {app.kubernetes.io/instance: stream, statefulset.kubernetes.io/pod-name: rp-1}
  ports: [{name: admin-default, port: 9645}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rp}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {redpanda.com/poddisruptionbudget: rp}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rp}
spec:
  replicas: 2
  serviceName: rp
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: redpanda
      app.kubernetes.io/instance: stream
      app.kubernetes.io/component: redpanda-statefulset
  volumeClaimTemplates:
    - metadata: {name: datadir}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: redpanda
        app.kubernetes.io/instance: stream
        app.kubernetes.io/component: redpanda-statefulset
        app.kubernetes.io/managed-by: Helm
        redpanda.com/poddisruptionbudget: rp
      annotations: {config.redpanda.com/checksum: "1", team: streams}
    spec:
      serviceAccountName: rp
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      tolerations: [{key: streams, operator: Exists}]
      securityContext: {runAsUser: 101, fsGroup: 101, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: tuning
          image: IMAGE
          command: [rpk, redpanda, tune, all]
          securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: base-config, mountPath: /etc/redpanda}]
        - name: redpanda-configurator
          image: IMAGE
          command: [cp, /configurator/$(SERVICE_NAME), /etc/redpanda/redpanda.yaml]
          env: [&pod {name: SERVICE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          securityContext: *confined
          volumeMounts:
            - &config {name: config, mountPath: /etc/redpanda}
            - {name: rp-configurator, mountPath: /configurator}
        - name: bootstrap-yaml-envsubst
          image: IMAGE
          command: [rpk, bootstrap, --in-dir, /tmp/base-config, --out-dir, /etc/redpanda]
          securityContext: *confined
          volumeMounts: [*config, &base {name: base-config, mountPath: /tmp/base-config}]
      containers:
        - name: redpanda
          image: IMAGE
          command: [rpk, redpanda, start, "--advertise-rpc-addr=$(SERVICE_NAME).rp.NAMESPACE.svc.cluster.local.:33145"]
          env:
            - *pod
            - {name: RPK_USER, value: kubernetes-controller}
            - {name: RPK_PASS, valueFrom: {secretKeyRef: {name: rp-bootstrap-user, key: password}}}
            - {name: RP_BOOTSTRAP_USER, value: "$(RPK_USER):$(RPK_PASS):SCRAM-SHA-256"}
          lifecycle:
            postStart: {exec: {command: [rpk, hook, post-start]}}
            preStop: {exec: {command: [rpk, hook, pre-stop]}}
          livenessProbe: {tcpSocket: {port: 9644}, initialDelaySeconds: 60}
          ports: [{name: admin, containerPort: 9644}, {name: admin-default, containerPort: 9645}]
          resources: {limits: {memory: 2560Mi}, requests: {cpu: 10m, memory: 16Mi}}
          securityContext: *confined
          volumeMounts:
            - *config
            - *base
            - {name: datadir, mountPath: /var/lib/redpanda/data}
            - {name: lifecycle-scripts, mountPath: /var/lifecycle}
            - {name: redpanda-default-cert, mountPath: /etc/tls/certs/default}
            - {name: redpanda-external-cert, mountPath: /etc/tls/certs/external}
        - name: sidecar
          image: IMAGE
          command: [rpk, sidecar, --run-broker-probe]
          readinessProbe: {tcpSocket: {port: 9093}, periodSeconds: 2}
          securityContext: *confined
      volumes:
        - {name: config, emptyDir: {}}
        - {name: base-config, configMap: {name: rp}}
        - {name: datadir, persistentVolumeClaim: {claimName: datadir}}
        - {name: lifecycle-scripts, secret: {secretName: rp-sts-lifecycle}}
        - {name: rp-configurator, secret: {secretName: rp-configurator}}
        - {name: redpanda-default-cert, secret: {secretName: rp-default-cert}}
        - {name: redpanda-external-cert, secret: {secretName: rp-external-cert}}

# PostgreSQL under Patroni, on the EtcdCluster `demo`, which must have `auth` enabled.
# It needs the Secret `pg-passwords`. See docs/recipes.md.
apiVersion: quorate.io/v1alpha1
kind: EtcdUser
metadata:
  name: pg
spec:
  clusterRef: {name: demo}
  permissions:
    - {prefix: /service/pg/, access: ReadWrite}   # Patroni's <namespace>/<scope>/
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pg
data:
  patroni.yaml: |
    namespace: /service/
    scope: pg
    etcd3:
      protocol: https
      cacert: /etc/etcd/ca.crt
      cert: /etc/etcd/tls.crt
      key: /etc/etcd/tls.key
    bootstrap:
      dcs:
        failsafe_mode: true   # the primary stays up while etcd is being recovered
    restapi:
      listen: 0.0.0.0:8008
    postgresql:
      listen: 0.0.0.0:5432
      data_dir: /var/lib/postgresql/data
      pgpass: /tmp/pgpass
      pg_hba:
        - local all all peer
        - host all all all scram-sha-256
        - host replication replicator all scram-sha-256
---
apiVersion: v1
kind: Service
metadata:
  name: pg
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: pg}
  ports:
    - {name: postgresql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pg
spec:
  replicas: 2
  serviceName: pg
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: pg}
  template:
    metadata:
      labels: {app: pg}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch   # PostgreSQL refuses a data directory that its group can write to
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: patroni
          image: registry.example.com/patroni:4.1.6   # yours, with PostgreSQL, patroni[etcd3] and a shell
          # Patroni drops the user name and password if it is given a URL, so give it the host and port.
          command:
            - sh
            - -c
            - PATRONI_ETCD3_HOST="${ETCD_URL#https://}" exec patroni /etc/patroni/patroni.yaml
          env:
            - name: ETCD_URL
              valueFrom: {secretKeyRef: {name: pg-etcd, key: endpoints}}
            - name: PATRONI_ETCD3_USERNAME
              valueFrom: {secretKeyRef: {name: pg-etcd, key: username}}
            - name: PATRONI_ETCD3_PASSWORD
              valueFrom: {secretKeyRef: {name: pg-etcd, key: password}}
            - name: PATRONI_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: PATRONI_POSTGRESQL_CONNECT_ADDRESS, value: "$(POD_IP):5432"}
            - {name: PATRONI_RESTAPI_CONNECT_ADDRESS, value: "$(POD_IP):8008"}
            - {name: PATRONI_SUPERUSER_USERNAME, value: postgres}
            - name: PATRONI_SUPERUSER_PASSWORD
              valueFrom: {secretKeyRef: {name: pg-passwords, key: superuser}}
            - {name: PATRONI_REPLICATION_USERNAME, value: replicator}
            - name: PATRONI_REPLICATION_PASSWORD
              valueFrom: {secretKeyRef: {name: pg-passwords, key: replication}}
            - {name: PATRONI_RESTAPI_USERNAME, value: patroni}
            - name: PATRONI_RESTAPI_PASSWORD
              valueFrom: {secretKeyRef: {name: pg-passwords, key: restapi}}
          readinessProbe:
            httpGet: {path: /readiness, port: 8008}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: config, mountPath: /etc/patroni}
            - {name: etcd, mountPath: /etc/etcd}   # no subPath, so that renewed certificates arrive
      volumes:
        - name: config
          configMap: {name: pg}
        - name: etcd
          secret: {secretName: pg-etcd}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}

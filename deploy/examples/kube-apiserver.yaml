# One tenant's kube-apiserver, on the EtcdCluster `demo`, which must have `auth` enabled.
# It needs the Secret `tenant-a-pki`. For another tenant, replace `tenant-a` throughout. See docs/recipes.md.
apiVersion: quorate.io/v1alpha1
kind: EtcdUser
metadata:
  name: tenant-a
spec:
  clusterRef: {name: demo}
  login: Certificate   # kube-apiserver has no flag for a password
  permissions:
    - {prefix: /tenant-a/, access: ReadWrite}
---
apiVersion: v1
kind: Service
metadata:
  name: tenant-a
spec:
  selector: {app: tenant-a}
  ports:
    - {name: https, port: 6443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenant-a
spec:
  selector:
    matchLabels: {app: tenant-a}
  template:
    metadata:
      labels: {app: tenant-a}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kube-apiserver
          image: registry.k8s.io/kube-apiserver:v1.34.3
          command:
            - kube-apiserver
            - --etcd-servers=$(ETCD_URL)
            - --etcd-cafile=/etc/etcd/ca.crt
            - --etcd-certfile=/etc/etcd/tls.crt
            - --etcd-keyfile=/etc/etcd/tls.key
            - --etcd-prefix=/tenant-a
            - --etcd-compaction-interval=0   # only root may compact, so etcd does it by itself
            - --authorization-mode=Node,RBAC
            - --client-ca-file=/etc/pki/ca.crt
            - --tls-cert-file=/etc/pki/tls.crt
            - --tls-private-key-file=/etc/pki/tls.key
            - --service-account-issuer=https://kubernetes.default.svc
            - --service-account-key-file=/etc/pki/sa.pub
            - --service-account-signing-key-file=/etc/pki/sa.key
            - --service-cluster-ip-range=10.128.0.0/16
          env:
            - name: ETCD_URL
              valueFrom: {secretKeyRef: {name: tenant-a-etcd, key: endpoints}}
          startupProbe:
            httpGet: {scheme: HTTPS, path: /livez, port: 6443}
            failureThreshold: 30
          livenessProbe:   # a restart does not help while etcd is down
            httpGet: {scheme: HTTPS, path: "/livez?exclude=etcd", port: 6443}
            timeoutSeconds: 15
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /readyz, port: 6443}
            timeoutSeconds: 15
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pki, mountPath: /etc/pki}
            - {name: etcd, mountPath: /etc/etcd}   # no subPath, so that renewed certificates arrive
      volumes:
        - name: pki
          secret: {secretName: tenant-a-pki}
        - name: etcd
          secret: {secretName: tenant-a-etcd}

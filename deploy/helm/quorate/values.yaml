# Namespaces to serve, each with a Role of its own. Empty means all, with a ClusterRole.
namespaces: []

crds:
  # Install and upgrade the CRDs. Uninstalling never removes them. Turn this off for a second install.
  enabled: true

# For a management cluster. See docs/remote-clusters.md.
remoteClusters:
  # Also serve the Kubernetes cluster of each Secret in this namespace that has the label quorate.io/remote-cluster.
  # Every controller may then read all the Secrets in this namespace.
  enabled: false

# For a cluster whose controllers run in a management cluster. The other values still say which controllers it gets,
# and how they behave here.
managedRemotely:
  # Install the CRDs, accounts, roles and the guard, but no controller.
  enabled: false
  # Run the controllers here too. Only the one that holds the Lease acts.
  keepLocalControllers: false
  # Let the controllers port-forward to Pods. Turn this off if the Pod network is routed.
  portForward: true
  # This cluster's DNS domain. If empty, it is the one in the issuer of service account tokens, or else cluster.local.
  clusterDomain: ""
  # Controllers of your own, by name without `quorate-`, each with a list of flags such as --flag=value.
  extraControllers: {}

image:
  # Images are <registry>/<component>:<tag>.
  registry: quorate
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

log:
  # text or json.
  format: text
  level: info

clusterController:
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # How many clusters may roll at a time. A roll that is stuck keeps its place. 0 means no limit.
  maxConcurrentRolls: 10
  # Lets it read Nodes and PersistentVolumes, to balance zones when scaling down, and to replace a member whose node
  # is gone or down, or whose volume cannot follow a new placement. That needs a ClusterRole, so with a list of
  # namespaces it is off unless set to true.
  readNodes: null

memberController:
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# Takes EtcdSnapshots, and follows each cluster's spec.backup.
snapshotController:
  # true or false. If unset, it is enabled when the cluster controller is.
  enabled: null
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # How many snapshots are taken at a time, across all clusters. Each cluster takes at most one at a time.
  maxConcurrentSnapshots: 10
  # For the Pods that take snapshots and that run continuous backups, in their clusters' namespaces.
  agentResources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 128Mi}

# Keeps each EtcdUser's user and role in etcd, and publishes its Secret.
userController:
  # true or false. If unset, it is enabled when the cluster controller is.
  enabled: null
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# Runs Redpanda Brokers. It has been run only against a stand-in for Redpanda.
brokerController:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # How long a Pod waits for a node that no longer exists before its broker is replaced.
  unbindPvcsAfter: 5m
  # Lets it read Nodes and change PersistentVolumes, to find a broker's rack and to replace a broker whose node is
  # gone. That needs a ClusterRole, so with a list of namespaces it is off unless set to true.
  readNodes: null

# Runs BrokerClusters, whose Brokers need the controller above.
brokerClusterController:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# Adopts running etcd and Redpanda clusters. While the Deployment or the Job is enabled, its account may read and write Secrets.
migrate:
  # A Deployment that migrates each StatefulSet annotated quorate.io/migrate=true.
  enabled: false
  # More flags for it, such as --skip-controller-check.
  args: []
  # A Job that runs the command line once.
  job:
    enabled: false
    args: [plan, --all-namespaces]
  # Where etcd's snapshot goes before each migration. Uninstalling keeps the claims.
  backups:
    enabled: true
    size: 10Gi
    storageClassName: ""
    existingClaim: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# Refuses the deletions that would destroy a quorum. It needs none of the controllers.
admissionGuard:
  enabled: true
  # Every replica answers. With two, losing a node leaves no gap.
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # The port that the API server calls. If unset, it is 10250, which a private GKE cluster's firewall admits, or 10270
  # with hostNetwork. If unset, `helm upgrade` leaves a guard that is on 8443 there.
  port: null
  # The port of the health checks and the metrics.
  metricsPort: 8080
  # Use the node's network, for an API server that cannot reach Pods. The namespace must allow privileged Pods.
  hostNetwork: false
  # Allow every request, and only warn about those that would be refused.
  warnOnly: false
  # Ignore or Fail: what happens to a guarded deletion while no replica answers. Evictions are then always allowed.
  failurePolicy: Ignore
  # Users whom no rule applies to, such as system:serviceaccount:velero:velero.
  exemptUsers: []
  # Each replica renews its certificate when a third of this time is left.
  certificateLifetime: 7d
  # In each group of machines, only one may be deleted at a time, never the last, and a healthy one only if the rest
  # have a quorum. Add your own pools under any name.
  machinePools:
    clusterApi:
      enabled: false
      apiGroup: cluster.x-k8s.io
      resource: machines
      selector:
        matchExpressions: [{key: cluster.x-k8s.io/control-plane, operator: Exists}]
      groupLabel: cluster.x-k8s.io/cluster-name
      # The object with the group's name. Once it is being deleted, all its machines may be deleted too.
      owner: {apiGroup: cluster.x-k8s.io, resource: clusters}
      # clusterctl move deletes what it has copied elsewhere.
      exemptAnnotations: [clusterctl.cluster.x-k8s.io/delete-for-move]
      # A machine is healthy if those of these conditions that it has are all true.
      healthConditions: [NodeHealthy, EtcdMemberHealthy]
    rancher:
      enabled: false
      apiGroup: cluster.x-k8s.io
      resource: machines
      selector:
        matchLabels: {rke.cattle.io/etcd-role: "true"}
      groupLabel: cluster.x-k8s.io/cluster-name
      owner: {apiGroup: cluster.x-k8s.io, resource: clusters}
      healthConditions: [NodeHealthy]

# All but the dashboard need the Prometheus Operator's CRDs.
monitoring:
  # For the PodMonitors and the PrometheusRule, so that your Prometheus selects them.
  labels: {}
  # One for each enabled component. The alerts and the dashboard select by the `job` label that these set.
  podMonitors:
    enabled: false
    # Empty means Prometheus's default.
    interval: ""
  # A PodMonitor for etcd's own metrics. A cluster with spec.networkPolicy must list Prometheus in `scrapers`.
  members:
    enabled: false
    interval: ""
    metricRelabelings: []
  # A PodMonitor for Redpanda's own public metrics. It does not verify the brokers' certificates.
  brokers:
    enabled: false
    interval: ""
    metricRelabelings: []
  alerts:
    enabled: false
    # Names of alerts to leave out.
    disabled: []
    # Labels for every alert.
    labels: {}
    # Where your copy of docs/runbook.md is. Each alert links to its heading there.
    runbookUrl: docs/runbook.md
    quotaPercent: 80
    # Of the space that Redpanda lets writes use.
    brokerDiskPercent: 85
    certificateDays: 7
    backupHours: 192
    # Keep this above the longest spec.backup.continuous.interval.
    backupLagMinutes: 5
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # Empty means the release's namespace.
    namespace: ""
    # Empty means grafana_dashboard: "1".
    labels: {}
    annotations: {}

# For the controllers' and the guard's own Pods.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# Namespaces to serve, each with a Role of its own. Empty means all, with a ClusterRole.
namespaces: []

crds:
  # Install and upgrade the CRDs. Uninstalling never removes them. Turn this off for a second install.
  enabled: true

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
  # Lets it read Nodes and PersistentVolumes, to balance zones when scaling down and to replace a member
  # whose node is gone. That takes a ClusterRole, so with a list of namespaces it is off unless set to true.
  readNodes: null

memberController:
  enabled: true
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
  # Lets it read Nodes and change PersistentVolumes, to replace a broker whose node is gone. That takes a
  # ClusterRole, so with a list of namespaces it is off unless set to true.
  readNodes: null

# Runs BrokerClusters, whose Brokers need the controller above.
brokerClusterController:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}

# For the controllers' own Pods.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

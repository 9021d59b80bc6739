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

# For the controllers' own Pods.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

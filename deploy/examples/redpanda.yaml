apiVersion: quorate.io/v1alpha1
kind: BrokerCluster
metadata:
  name: demo
spec:
  version: 25.2.1
  replicas: 3
  storage:
    size: 20Gi

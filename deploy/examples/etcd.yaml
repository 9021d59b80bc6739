apiVersion: quorate.io/v1alpha1
kind: EtcdCluster
metadata:
  name: demo
spec:
  replicas: 3

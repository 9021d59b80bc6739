apiVersion: v2
name: quorate
description: Small Kubernetes controllers that run etcd one member at a time
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"

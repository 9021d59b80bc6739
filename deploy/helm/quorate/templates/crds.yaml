{{- /* The CRDs are templates, because Helm never upgrades what is in crds/. They are kept on uninstall, because deleting a CRD deletes its objects. */}}
{{- if .Values.crds.enabled }}
{{- $brokers := or (.Values.brokerController).enabled (.Values.brokerClusterController).enabled }}
{{- /* A release with no controller enabled exists only to install the CRDs. */}}
{{- $etcd := or .Values.clusterController.enabled .Values.memberController.enabled (.Values.snapshotController).enabled (.Values.userController).enabled (not $brokers) }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- if ternary $brokers $etcd (hasPrefix "broker" (base $path)) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}

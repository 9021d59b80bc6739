{{- with $values := .Values.monitoring }}
{{- $install := include "quorate.monitoring.install" $ }}

{{- if (.podMonitors).enabled }}
{{- range include "quorate.monitoring.components" $ | fromJsonArray }}
{{- $component := dict "root" $ "component" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quorate.name" $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.monitoring.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "quorate.selector" $component | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      {{- with $values.podMonitors.interval }}
      interval: {{ . }}
      {{- end }}
      # Otherwise each cluster's namespace label would be replaced by the controller's.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ printf "%s-%s" $install . | quote }}}
{{- end }}
{{- end }}

{{- if (.members).enabled }}
{{- $component := dict "root" $ "component" "members" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quorate.name" $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.monitoring.labels" $component | nindent 4 }}
spec:
  {{- with include "quorate.namespaces" $component | fromJsonArray }}
  namespaceSelector: {matchNames: {{ toJson . }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: etcd}
    matchExpressions:
      - {key: quorate.io/cluster, operator: Exists}
      - {key: quorate.io/member, operator: Exists}
  podMetricsEndpoints:
    - port: metrics
      {{- with .members.interval }}
      interval: {{ . }}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ printf "%s-members" $install | quote }}}
        # etcd's own series use `name`, and Prometheus servers `cluster`.
        - {action: replace, targetLabel: etcd_cluster, sourceLabels: [__meta_kubernetes_pod_label_quorate_io_cluster]}
      {{- with .members.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
{{- end }}

{{- if (.brokers).enabled }}
{{- $component := dict "root" $ "component" "brokers" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "quorate.name" $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.monitoring.labels" $component | nindent 4 }}
spec:
  {{- with include "quorate.namespaces" $component | fromJsonArray }}
  namespaceSelector: {matchNames: {{ toJson . }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: redpanda}
    matchExpressions:
      - {key: quorate.io/cluster, operator: Exists}
  podMetricsEndpoints:
    - port: admin
      path: /public_metrics
      {{- with .brokers.interval }}
      interval: {{ . }}
      {{- end }}
      # Each cluster has a CA of its own, and the scrape sends no credentials.
      tlsConfig: {insecureSkipVerify: true}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ printf "%s-brokers" $install | quote }}}
        - {action: replace, targetLabel: broker_cluster, sourceLabels: [__meta_kubernetes_pod_label_quorate_io_cluster]}
        # This annotation says how the controllers call the Pod's Admin API.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_annotation_quorate_io_admin]
          regex: '.*"tls":.*'
          targetLabel: __scheme__
          replacement: https
      {{- with .brokers.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
{{- end }}

{{- $component := dict "root" $ "component" "monitoring" }}
{{- if (.alerts).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "quorate.name" (dict "root" $ "component" "alerts") }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.monitoring.labels" $component | nindent 4 }}
spec:
  groups:
    - name: quorate
      rules: {{- include "quorate.monitoring.rules" $ | nindent 8 }}
{{- end }}

{{- if (.dashboard).enabled }}
{{- /* The sidecar puts every dashboard in one folder, by its key. */}}
{{- $file := replace "/" "." $install }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "quorate.name" (dict "root" $ "component" "dashboard") }}{{ if .dashboard.namespace }}.{{ $.Release.Namespace }}{{ end }}
  namespace: {{ .dashboard.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "quorate.strings" (merge (deepCopy (.dashboard.labels | default (dict "grafana_dashboard" "1"))) (include "quorate.labels" $component | fromYaml)) | nindent 4 }}
  {{- with .dashboard.annotations }}
  annotations: {{- include "quorate.strings" . | nindent 4 }}
  {{- end }}
data:
  {{ $file }}.json: |
    {{- include "quorate.monitoring.dashboard" $ | nindent 4 }}
{{- end }}
{{- end }}

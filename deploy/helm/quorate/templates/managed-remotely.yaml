{{- /* What a management cluster needs here: the controllers' flags, and an account that may act as their accounts. */}}
{{- with $values := .Values.managedRemotely }}
{{- if .enabled }}
{{- $component := dict "root" $ "component" "remote" }}
{{- $name := include "quorate.name" $component }}
{{- $flags := dict }}
{{- $builtIn := list "cluster-controller" "member-controller" "snapshot-controller" "user-controller" "broker-controller" "broker-cluster-controller" }}
{{- range $builtIn }}
{{- if include "quorate.isEnabled" (dict "root" $ "component" .) }}
{{- $_ := set $flags . (include (printf "quorate.%s.flags" .) $ | fromJsonArray) }}
{{- end }}
{{- end }}
{{- range $extra, $own := .extraControllers }}
{{- if or (has $extra $builtIn) (has $extra (list "remote" "admission-guard" "migrate")) }}
{{- fail (printf "managedRemotely.extraControllers: %s is one of Quorate's own names" $extra) }}
{{- end }}
{{- $_ := set $flags $extra ($own | default list) }}
{{- include "quorate.account" (dict "root" $ "component" $extra) }}
{{- end }}
{{- if not $flags }}{{ fail "managedRemotely.enabled needs at least one controller to be enabled" }}{{ end }}
{{- $accounts := list }}
{{- $namespaces := include "quorate.namespaces" $component | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.labels" $component | nindent 4 }}
data:
  {{- with .clusterDomain }}
  clusterDomain: {{ trimSuffix "." . | quote }}
  {{- end }}
  {{- range $controller, $own := $flags }}
  {{- $accounts = append $accounts (include "quorate.name" (dict "root" $ "component" $controller)) }}
  {{ $controller }}.flags: {{ ternary $own (append $own (printf "--namespaces=%s" (join "," $namespaces))) (empty $namespaces) | toJson | toJson }}
  {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "quorate.labels" $component | nindent 4 }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "get") "resourceNames" (list $name))
  (dict "apiGroups" (list "") "resources" (list "serviceaccounts") "verbs" (list "impersonate") "resourceNames" $accounts) }}
{{- include "quorate.grant" (merge (dict "namespace" $.Release.Namespace "rules" (toYaml $rules)) $component) }}
{{- end }}
{{- end }}

{{/* Each helper takes (dict "root" $ "component" NAME ...). */}}

{{- define "quorate.name" -}}
{{ .root.Release.Name | trunc 40 | trimSuffix "-" }}-{{ .component }}
{{- end }}

{{/* Not empty if the component is on. Unless their values say otherwise, the snapshot and user controllers follow the
cluster controller, so that an upgrade does not enable them in a release that has disabled the etcd controllers. */}}
{{- define "quorate.isEnabled" -}}
{{- with get .root.Values (replace "-" "_" .component | camelcase | untitle) }}
{{- $follows := and (has $.component (list "snapshot-controller" "user-controller")) (kindIs "invalid" .enabled) }}
{{- if or .enabled (and $follows $.root.Values.clusterController.enabled) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Not empty if the component is on, and is not left to a management cluster. */}}
{{- define "quorate.runsHere" -}}
{{- $remotely := .root.Values.managedRemotely | default dict }}
{{- if not (and (hasSuffix "-controller" .component) $remotely.enabled (not $remotely.keepLocalControllers)) }}
{{- include "quorate.isEnabled" . }}
{{- end }}
{{- end }}

{{/* For objects outside the release's namespace, where another release of the same name may have its own. */}}
{{- define "quorate.sharedName" -}}
{{ .root.Release.Namespace }}:{{ include "quorate.name" . }}{{ .suffix | default "" }}
{{- end }}

{{- define "quorate.selector" -}}
app.kubernetes.io/name: quorate
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "quorate.labels" -}}
{{ include "quorate.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* The namespaces to serve, as JSON. A string of names with commas counts as a list. */}}
{{- define "quorate.namespaces" -}}
{{- $given := .root.Values.namespaces | default list }}
{{- $names := ternary (splitList "," (nospace (toString $given))) $given (not (kindIs "slice" $given)) | toStrings | uniq }}
{{- range $names }}
{{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" .) }}
{{- fail (printf "namespaces: %q is not the name of a namespace" .) }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* Gives the component `rules` in `namespace`, or everywhere if that is empty. */}}
{{- define "quorate.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "quorate.sharedName" . | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "quorate.sharedName" . | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "quorate.sharedName" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "quorate.name" . }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "quorate.leaseRules" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{ include "quorate.name" . }}]}
{{- end }}

{{/* Lets a controller see that a namespace is being deleted. Takes the namespace's name, or "" for all. */}}
{{- define "quorate.namespaceRules" }}
{{- if . }}
- {apiGroups: [""], resources: [namespaces], verbs: [get], resourceNames: [{{ quote . }}]}
{{- else }}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}
{{- end }}

{{/* Takes a map, and quotes its values: `--set a=true` gives a boolean, which no label or annotation may be. A null is left out. */}}
{{- define "quorate.strings" -}}
{{- $strings := dict }}
{{- range $key, $value := . }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $strings $key (toString $value) }}{{ end }}{{ end }}
{{- toYaml $strings }}
{{- end }}

{{- define "quorate.agentImageFlag" -}}
--agent-image={{ trimSuffix "/" .Values.image.registry }}/snapshot-controller:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Not empty if the release's namespace assigns user and group IDs, as OpenShift's do. Takes the root. The API is
checked too, because Argo CD renders with no lookups, and Helm renders before --create-namespace. */}}
{{- define "quorate.assignsIds" -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true
{{- else }}{{ dig "metadata" "annotations" "openshift.io/sa.scc.uid-range" "" (lookup "v1" "Namespace" "" .Release.Namespace) }}
{{- end }}
{{- end }}

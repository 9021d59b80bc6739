{{/* A ServiceAccount that may take its Lease. Takes root and component. */}}
{{- define "quorate.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "quorate.name" . }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
{{- include "quorate.grant" (dict "root" .root "component" .component "namespace" .root.Release.Namespace "suffix" ":lease" "rules" (include "quorate.leaseRules" .)) }}
{{- end }}

{{/* One controller, or the guard. Takes root, component, values (its section), rules (what it may do where it serves),
and perhaps args (flags of its own), dialsPods, ports (by name), httpPort and hostNetwork. */}}
{{- define "quorate.controller" }}
{{- $remotely := .root.Values.managedRemotely | default dict }}
{{- $rules := trim .rules }}
{{- if and .dialsPods $remotely.enabled (ne (toString $remotely.portForward) "false") }}
{{- $rules = print $rules "\n" `- {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}` }}
{{- end }}
{{- $isGuard := eq .component "admission-guard" }}
{{- include "quorate.account" . }}
{{- range include "quorate.namespaces" . | fromJsonArray | default (list "") }}
{{- /* The guard creates nothing in the namespaces that it serves. */}}
{{- include "quorate.grant" (dict "root" $.root "component" $.component "namespace" . "rules" (print $rules (ternary "" (include "quorate.namespaceRules" .) $isGuard))) }}
{{- end }}
{{- if include "quorate.runsHere" . }}
{{- $args := .args | default list }}
{{- if and (.root.Values.remoteClusters).enabled (not $isGuard) }}
{{- $args = append $args (printf "--remote-clusters-namespace=%s" .root.Release.Namespace) }}
{{- include "quorate.grant" (dict "root" .root "component" .component "namespace" .root.Release.Namespace "suffix" ":remote-clusters" "rules" `- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}`) }}
{{- end }}
{{- include "quorate.deployment" (set (omit . "args") "args" $args) }}
{{- end }}
{{- end }}

{{/* Takes the same. */}}
{{- define "quorate.deployment" }}
{{- $global := .root.Values }}
{{- $namespaces := include "quorate.namespaces" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "quorate.name" . }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  replicas: {{ .values.replicas }}
  {{- if .hostNetwork }}
  {{- /* A new Pod cannot share a node's ports with an old one, and there may be no other node for it. */}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quorate.strings" (merge (include "quorate.labels" . | fromYaml) $global.podLabels) | nindent 8 }}
      {{- with $global.podAnnotations }}
      annotations: {{- include "quorate.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "quorate.name" . }}
      enableServiceLinks: false
      {{- if .hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- /* No user or group is named. The image has a numeric user, and OpenShift assigns its own. */}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ printf "%s/%s:%v" (trimSuffix "/" $global.image.registry) .component ($global.image.tag | default .root.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $global.image.pullPolicy }}
          args:
            - --lease-name={{ include "quorate.name" . }}
            - --log-format={{ $global.log.format }}
            - {{ printf "--log-level=%s" $global.log.level | quote }}
            {{- with $namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: {{ .httpPort | default 8080 }}}
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources: {{- toYaml .values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- /* Spread the replicas, because a standby on the leader's node would fail with it. */}}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "quorate.selector" . | nindent 14 }}
      {{- with $global.nodeSelector }}
      nodeSelector: {{- include "quorate.strings" . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $global $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}

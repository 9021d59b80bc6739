{{- define "quorate.snapshotController.rules" }}
- {apiGroups: [quorate.io], resources: [etcdclusters], verbs: [get, list, watch]}
- {apiGroups: [quorate.io], resources: [etcdsnapshots], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [quorate.io], resources: [etcdclusters/status, etcdsnapshots/status], verbs: [patch]}
# It reads no Secret. The Pods that it creates reference the ones that they need.
# It patches a continuous backup's Pod with the members' addresses.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
# To fit a new Pod to its namespace.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
# To say why a Pod's volume cannot be attached or mounted.
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- with .Values.snapshotController }}
{{- if include "quorate.isEnabled" (dict "root" $ "component" "snapshot-controller") }}
{{- $image := $.Values.image }}
{{- $args := list
  (printf "--agent-image=%s/snapshot-controller:%v" (trimSuffix "/" $image.registry) ($image.tag | default $.Chart.AppVersion))
  (printf "--agent-pull-policy=%s" $image.pullPolicy)
  (printf "--max-concurrent-snapshots=%d" (int (.maxConcurrentSnapshots | default 10)))
  (printf "--agent-resources=%s" (toJson (.agentResources | default dict))) }}
{{- include "quorate.controller" (dict "root" $ "component" "snapshot-controller" "values" . "args" $args "rules" (include "quorate.snapshotController.rules" $)) }}
{{- end }}
{{- end }}

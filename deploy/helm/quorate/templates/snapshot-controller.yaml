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

{{- define "quorate.snapshot-controller.flags" }}
{{- $values := .Values.snapshotController }}
{{- toJson (list
  (include "quorate.agentImageFlag" .)
  (printf "--agent-pull-policy=%s" .Values.image.pullPolicy)
  (printf "--max-concurrent-snapshots=%d" (int ($values.maxConcurrentSnapshots | default 10)))
  (printf "--agent-resources=%s" (toJson ($values.agentResources | default dict)))) }}
{{- end }}

{{- with .Values.snapshotController }}
{{- if include "quorate.isEnabled" (dict "root" $ "component" "snapshot-controller") }}
{{- $args := include "quorate.snapshot-controller.flags" $ | fromJsonArray }}
{{- include "quorate.controller" (dict "root" $ "component" "snapshot-controller" "values" . "dialsPods" true "args" $args "rules" (include "quorate.snapshotController.rules" $)) }}
{{- end }}
{{- end }}

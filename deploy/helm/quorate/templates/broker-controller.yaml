{{- define "quorate.brokerController.rules" }}
- {apiGroups: [quorate.io], resources: [brokerclusters], verbs: [get, list, watch]}
- {apiGroups: [quorate.io], resources: [brokers], verbs: [get, list, watch, patch]}
- {apiGroups: [quorate.io], resources: [brokers/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
# To release its Brokers as soon as a namespace is deleted. In a Role, this is that one namespace.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "quorate.brokerController.nodeRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get, patch]}
{{- end }}

{{- with .Values.brokerController }}
{{- if .enabled }}
{{- $component := dict "root" $ "component" "broker-controller" }}
{{- $args := list (printf "--unbind-pvcs-after=%v" (.unbindPvcsAfter | default "5m")) }}
{{- $readsNodes := or .readNodes (and (kindIs "invalid" .readNodes) (empty $.Values.namespaces)) }}
{{- if not $readsNodes }}{{ $args = append $args "--no-node-labels" }}{{ end }}
{{- include "quorate.controller" (merge (dict "values" . "args" $args "rules" (include "quorate.brokerController.rules" $)) $component) }}
{{- if $readsNodes }}
{{- include "quorate.grant" (merge (dict "suffix" ":nodes" "rules" (include "quorate.brokerController.nodeRules" $)) $component) }}
{{- end }}
{{- end }}
{{- end }}

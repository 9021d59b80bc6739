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

{{- define "quorate.broker-controller.flags" }}
{{- $values := .Values.brokerController }}
{{- $flags := list (printf "--unbind-pvcs-after=%v" ($values.unbindPvcsAfter | default "5m")) }}
{{- $readsNodes := or $values.readNodes (and (kindIs "invalid" $values.readNodes) (empty .Values.namespaces)) }}
{{- toJson (ternary $flags (append $flags "--no-node-labels") $readsNodes) }}
{{- end }}

{{- with .Values.brokerController }}
{{- if .enabled }}
{{- $component := dict "root" $ "component" "broker-controller" }}
{{- $args := include "quorate.broker-controller.flags" $ | fromJsonArray }}
{{- include "quorate.controller" (merge (dict "values" . "dialsPods" true "args" $args "rules" (include "quorate.brokerController.rules" $)) $component) }}
{{- if not (has "--no-node-labels" $args) }}
{{- include "quorate.grant" (merge (dict "suffix" ":nodes" "rules" (include "quorate.brokerController.nodeRules" $)) $component) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "quorate.memberController.rules" }}
- {apiGroups: [quorate.io], resources: [etcdclusters, etcdmembers], verbs: [get, list, watch]}
- {apiGroups: [quorate.io], resources: [etcdmembers/status], verbs: [patch]}
# Setting an owner reference needs this.
- {apiGroups: [quorate.io], resources: [etcdclusters/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods, persistentvolumeclaims, services], verbs: [get, list, watch, create, patch, delete]}
# To fit a new Pod to its namespace.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
- {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
# To say why a Pod's volume cannot be attached or mounted.
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "quorate.member-controller.flags" }}{{ toJson (list (include "quorate.agentImageFlag" .)) }}{{ end }}

{{- with .Values.memberController }}
{{- if .enabled }}
{{- include "quorate.controller" (dict "root" $ "component" "member-controller" "args" (include "quorate.member-controller.flags" $ | fromJsonArray) "values" . "rules" (include "quorate.memberController.rules" $)) }}
{{- end }}
{{- end }}

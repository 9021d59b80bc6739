{{- define "quorate.brokerClusterController.rules" }}
# `patch` is for the finalizer of the deletion policy `cascade`.
- {apiGroups: [quorate.io], resources: [brokerclusters], verbs: [get, list, watch, patch]}
- {apiGroups: [quorate.io], resources: [brokerclusters/status], verbs: [patch]}
# Setting an owner reference needs this, and changing an object's owner needs `delete` on that object.
- {apiGroups: [quorate.io], resources: [brokerclusters/finalizers], verbs: [update]}
- {apiGroups: [quorate.io], resources: [brokers], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services, configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "quorate.broker-cluster-controller.flags" }}[]{{ end }}

{{- with .Values.brokerClusterController }}
{{- if .enabled }}
{{- include "quorate.controller" (dict "root" $ "component" "broker-cluster-controller" "dialsPods" true "values" . "rules" (include "quorate.brokerClusterController.rules" $)) }}
{{- end }}
{{- end }}

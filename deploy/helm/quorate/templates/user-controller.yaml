{{- define "quorate.userController.rules" }}
- {apiGroups: [quorate.io], resources: [etcdclusters, etcdusers], verbs: [get, list, watch]}
- {apiGroups: [quorate.io], resources: [etcdusers/status], verbs: [patch]}
# It reads a cluster's client CA and root's credentials, and publishes each user's.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
# For the members' addresses.
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "quorate.user-controller.flags" }}[]{{ end }}

{{- if include "quorate.isEnabled" (dict "root" $ "component" "user-controller") }}
{{- include "quorate.controller" (dict "root" $ "component" "user-controller" "dialsPods" true "values" .Values.userController "rules" (include "quorate.userController.rules" $)) }}
{{- end }}

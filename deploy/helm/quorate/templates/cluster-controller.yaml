{{- define "quorate.clusterController.rules" }}
- {apiGroups: [quorate.io], resources: [etcdclusters, etcdrecoveries, etcdsnapshots], verbs: [get, list, watch]}
- {apiGroups: [quorate.io], resources: [etcdclusters/status, etcdrecoveries/status], verbs: [patch]}
# For the snapshot before a change of version.
- {apiGroups: [quorate.io], resources: [etcdsnapshots], verbs: [create]}
# For the finalizer of deletionPolicy: Delete.
- {apiGroups: [quorate.io], resources: [etcdclusters], verbs: [patch]}
# Setting an owner reference needs this, and changing an object's owner needs `delete` on that object.
- {apiGroups: [quorate.io], resources: [etcdclusters/finalizers], verbs: [update]}
- {apiGroups: [quorate.io], resources: [etcdmembers], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services, secrets, configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [cert-manager.io], resources: [certificates], verbs: [get, list, create, patch, delete]}
# Changing a Pod makes the kubelet copy a renewed certificate into it at once.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
# For the volume monitor, the check of extraArgs, and resizing in place.
- {apiGroups: [""], resources: [pods/ephemeralcontainers, pods/resize], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, patch, delete]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "quorate.clusterController.nodeRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [get, list]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
{{- end }}

{{- define "quorate.cluster-controller.flags" }}
{{- $rolls := .Values.clusterController.maxConcurrentRolls }}
{{- toJson (list (include "quorate.agentImageFlag" .) (printf "--max-concurrent-rolls=%d" (int (ternary 10 $rolls (kindIs "invalid" $rolls))))) }}
{{- end }}

{{- with .Values.clusterController }}
{{- if .enabled }}
{{- $component := dict "root" $ "component" "cluster-controller" }}
{{- $args := include "quorate.cluster-controller.flags" $ | fromJsonArray }}
{{- include "quorate.controller" (merge (dict "dialsPods" true "args" $args "values" . "rules" (include "quorate.clusterController.rules" $)) $component) }}
{{- if or .readNodes (and (kindIs "invalid" .readNodes) (empty $.Values.namespaces)) }}
{{- include "quorate.grant" (merge (dict "suffix" ":nodes" "rules" (include "quorate.clusterController.nodeRules" $)) $component) }}
{{- end }}
{{- end }}
{{- end }}

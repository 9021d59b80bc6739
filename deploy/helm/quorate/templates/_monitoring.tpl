{{/* The monitoring helpers. Each takes the root, unless it says otherwise. */}}

{{/* The components that run here and serve metrics, as JSON. */}}
{{- define "quorate.monitoring.components" }}
{{- $on := list }}
{{- range list "cluster-controller" "member-controller" "snapshot-controller" "user-controller" "broker-controller" "broker-cluster-controller" "admission-guard" "migrate" }}
{{- if include "quorate.runsHere" (dict "root" $ "component" .) }}{{ $on = append $on . }}{{ end }}
{{- end }}
{{- toJson $on }}
{{- end }}

{{/* With a component's name after it, this is the label `job`, which tells one install's series from another's. */}}
{{- define "quorate.monitoring.install" -}}
{{ .Release.Namespace }}/{{ include "quorate.name" (dict "root" . "component" "") | trimSuffix "-" }}
{{- end }}

{{/* The labels of a PodMonitor or a PrometheusRule. Takes root and component. */}}
{{- define "quorate.monitoring.labels" }}
{{- include "quorate.strings" (merge (deepCopy (.root.Values.monitoring.labels | default dict)) (include "quorate.labels" . | fromYaml)) }}
{{- end }}

{{/* A file of monitoring/, with its @ words replaced. Takes root and file. */}}
{{- define "quorate.monitoring.file" }}
{{- $alerts := .root.Values.monitoring.alerts | default dict }}
{{- $chosen := `@where, name=~"$name"` }}
{{- .root.Files.Get (print "monitoring/" .file)
  | replace "@none" `0 * count(quorate_cluster_members_wanted{@chosen})`
  | replace "@chosen" (print "@clusters, " $chosen)
  | replace "@where" `kubernetes_cluster=~"$kubernetes_cluster", namespace=~"$namespace"`
  | replace "@controllers" `job=~"@install-(cluster|member|snapshot|user|broker|broker-cluster)-controller"`
  | replace "@clusters" `job=~"@install-(broker-)?cluster-controller"`
  | replace "@components" `job=~"@install-((cluster|member|snapshot|broker|broker-cluster)-controller|admission-guard|migrate)"`
  | replace "@members" `job="@install-members", namespace=~"$namespace", etcd_cluster=~"$name"`
  | replace "@install" (include "quorate.monitoring.install" .root)
  | replace "@condition" "quorate_cluster_condition_timestamp_seconds"
  | replace "@key" "cluster, kubernetes_cluster, kind, namespace, name"
  | replace "@subject" "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }}@inRemote"
  | replace "@inRemote" "{{ with $labels.kubernetes_cluster }} in {{ . }}{{ end }}"
  | replace "@quotaPercent" (toString ($alerts.quotaPercent | default 80))
  | replace "@brokerDiskPercent" (toString ($alerts.brokerDiskPercent | default 85))
  | replace "@certificateDays" (toString ($alerts.certificateDays | default 7))
  | replace "@backupLagMinutes" (toString ($alerts.backupLagMinutes | default 5))
  | replace "@backupHours" (toString ($alerts.backupHours | default 192)) }}
{{- end }}

{{/* The alerting rules, as YAML. */}}
{{- define "quorate.monitoring.rules" }}
{{- $values := .Values.monitoring.alerts }}
{{- $on := include "quorate.monitoring.components" . | fromJsonArray }}
{{- $known := list }}
{{- $rules := list }}
{{- range $alert := (include "quorate.monitoring.file" (dict "root" . "file" "alerts.yaml") | fromYaml).alerts }}
{{- $known = append $known .alert }}
{{- $components := list }}
{{- range .of }}{{ if has . $on }}{{ $components = append $components . }}{{ end }}{{ end }}
{{- if and $components (or (not .remote) ($.Values.remoteClusters).enabled) (not (has .alert ($values.disabled | default list))) }}
{{- range ternary $components (list "") (hasKey . "each") }}
{{- $job := printf "%s-%s" (include "quorate.monitoring.install" $) . }}
{{- $labels := merge (include "quorate.strings" ($values.labels | default dict) | fromYaml) (dict "severity" $alert.severity) }}
{{- if . }}{{ $labels = merge (dict "job" $job "component" . "namespace" $.Release.Namespace) $labels }}{{ end }}
{{- $link := printf "%s#%s" ($values.runbookUrl | default "docs/runbook.md") (lower $alert.alert) }}
{{- $annotations := dict "summary" $alert.summary "description" (replace "@job" $job $alert.description) "runbook_url" $link }}
{{- $rule := dict "alert" $alert.alert "expr" (replace "@job" $job $alert.expr) "for" $alert.for "labels" $labels "annotations" $annotations }}
{{- /* A leader's series end with it. Keep firing until the next leader exports them, or QuorateControllerDown fires. */}}
{{- if not . }}{{ $_ := set $rule "keep_firing_for" "5m" }}{{ end }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- end }}
{{- range $values.disabled }}
{{- if not (has . $known) }}{{ fail (printf "monitoring.alerts.disabled: %s is none of %s" . (join ", " $known)) }}{{ end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}

{{/* Grafana's JSON. */}}
{{- define "quorate.monitoring.dashboard" }}
{{- $install := include "quorate.monitoring.install" . }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- $x := 0 }}
{{- $y := 0 }}
{{- range $index, $panel := (include "quorate.monitoring.file" (dict "root" . "file" "dashboard.yaml") | fromYaml).panels }}
{{- $isTable := eq .type "table" }}
{{- $isGraph := eq .type "timeseries" }}
{{- $targets := list }}
{{- range $legend, $query := .queries }}
{{- $targets = append $targets (dict "refId" (printf "%c" (add 65 (len $targets))) "expr" $query "legendFormat" $legend "instant" (not $isGraph) "range" $isGraph "format" (ternary "table" "time_series" $isTable)) }}
{{- end }}
{{- $steps := list (dict "color" (ternary "green" "text" (hasKey . "alarming")) "value" nil) }}
{{- if .alarming }}{{ $steps = append $steps (dict "color" "red" "value" 1) }}{{ end }}
{{- $defaults := dict "unit" (.unit | default "none") "thresholds" (dict "mode" "absolute" "steps" $steps) }}
{{- $grid := dict "x" $x "y" $y "w" (first .size) "h" (last .size) }}
{{- $made := merge (dict "id" (add1 $index) "datasource" $source "gridPos" $grid "targets" $targets "fieldConfig" (dict "defaults" $defaults "overrides" list)) (pick . "title" "type" "description") }}
{{- if $isTable }}
{{- $columns := dict "excludeByName" (dict "Time" true) "renameByName" (dict "Value" (keys .queries | first)) }}
{{- $_ := set $made "transformations" (list (dict "id" "organize" "options" $columns)) }}
{{- /* Otherwise Grafana would show a name such as 1234 as a duration. */}}
{{- $_ := set $made.fieldConfig "overrides" (list (dict "matcher" (dict "id" "byType" "options" "string") "properties" (list (dict "id" "unit" "value" "string")))) }}
{{- end }}
{{- $panels = append $panels $made }}
{{- $x = add $x (first .size) }}
{{- if ge $x 24 }}{{ $x = 0 }}{{ $y = add $y (last .size) }}{{ end }}
{{- end }}
{{- $variables := list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus") }}
{{- range $label := list "kubernetes_cluster" "namespace" "name" }}
{{- /* "All" must also match the local cluster, whose series have no kubernetes_cluster. */}}
{{- $query := printf `label_values(quorate_cluster_members_wanted{job=~"%s-(broker-)?cluster-controller"%s}, %s)` $install (ternary `, namespace=~"$namespace"` "" (eq $label "name")) $label }}
{{- $variables = append $variables (dict "name" $label "type" "query" "datasource" $source "query" $query "refresh" 2 "sort" 1 "multi" true "includeAll" true "allValue" ".*" "current" (dict "text" "All" "value" "$__all")) }}
{{- end }}
{{- toPrettyJson (dict "uid" (print "quorate-" (sha256sum $install | trunc 12)) "title" (printf "Quorate (%s)" $install) "tags" (list "quorate") "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now") "templating" (dict "list" $variables) "panels" $panels) }}
{{- end }}
